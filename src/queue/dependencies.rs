//! The rules of a PRD's `dependsOn`: which PRD a name means, and where the names form a cycle.
//!
//! Everything here is pure. The scheduler, `status` and `validate` supply the facts.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use super::{Entry, State, objective};

/// One item of a `dependsOn`: a slug, an objective or a file name, in any letter case.
pub struct DependencyName {
    /// The name in lower case and, if it is a file name, the slug in it.
    spellings: Vec<String>,
}

impl DependencyName {
    pub fn new(name: &str) -> Self {
        let as_file = Entry::parse(name).or_else(|| Entry::parse(&format!("{name}.json")));
        let spellings = [Some(name), as_file.as_ref().map(Entry::slug)];
        Self { spellings: spellings.into_iter().flatten().map(|spelling| spelling.trim().to_lowercase()).collect() }
    }

    pub fn list(names: &[String]) -> Vec<Self> {
        names.iter().map(|name| Self::new(name)).collect()
    }

    /// Whether this name means the PRD `slug`.
    pub fn matches(&self, slug: &str) -> bool {
        let slug = slug.to_lowercase();
        self.spellings.iter().any(|spelling| *spelling == slug || spelling == objective(&slug))
    }
}

/// The PRDs of a queue, which can be looked up by name.
pub struct QueueIndex<'a> {
    pub entries: &'a [Entry],
    /// The positions of the entries, by slug and by objective. Most queues have no `dependsOn`, and never need it.
    positions: OnceCell<HashMap<String, Vec<usize>>>,
}

impl<'a> QueueIndex<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        Self { entries, positions: OnceCell::new() }
    }

    /// The PRD that `dependent` waits for under this name. Of several, a parked one is preferred.
    pub fn find(&self, name: &DependencyName, dependent: &Entry) -> Option<&'a Entry> {
        self.find_all(name, dependent).max_by_key(|other| other.state.is_parked())
    }

    fn find_all(&self, name: &DependencyName, dependent: &Entry) -> impl Iterator<Item = &'a Entry> {
        let entries = self.positions_of(name).into_iter().map(|position| &self.entries[position]);
        entries.filter(move |other| other.id != dependent.id)
    }

    fn positions_of(&self, name: &DependencyName) -> BTreeSet<usize> {
        let positions = self.positions.get_or_init(|| {
            let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
            for (position, entry) in self.entries.iter().enumerate() {
                let slug = entry.slug().to_lowercase();
                positions.entry(objective(&slug).to_owned()).or_default().push(position);
                positions.entry(slug).or_default().push(position);
            }
            positions
        });
        name.spellings.iter().filter_map(|spelling| positions.get(spelling)).flatten().copied().collect()
    }
}

/// The first PRD in `queue` that `depends_on` names and that is a draft, running or parked.
pub fn first_not_ready<'a>(depends_on: &[String], queue: &'a [Entry]) -> Option<&'a Entry> {
    let names = DependencyName::list(depends_on);
    let mut not_ready = queue.iter().filter(|other| !matches!(other.state, State::Ready | State::Done));
    not_ready.find(|other| names.iter().any(|name| name.matches(other.slug())))
}

/// The PRDs in `queue` that `entry` waits for, directly or through others that are ready.
pub fn all_prerequisites<'a>(
    entry: &'a Entry,
    queue: &'a [Entry],
    mut depends_on: impl FnMut(&Entry) -> Vec<DependencyName>,
) -> Vec<&'a Entry> {
    let queue = QueueIndex::new(queue);
    let mut found = Vec::new();
    let mut seen = HashSet::from([entry]);
    let mut pending = vec![entry];
    while let Some(dependent) = pending.pop() {
        for other in depends_on(dependent).iter().flat_map(|name| queue.find_all(name, dependent)) {
            let is_new = seen.insert(other);
            if is_new {
                found.push(other);
                pending.extend((other.state == State::Ready).then_some(other));
            }
        }
    }
    found
}

/// Finds cycles among the ready PRDs of one queue.
#[derive(Default)]
pub struct CycleFinder<'a> {
    /// The PRDs that lead to no cycle. Without them, each PRD of a chain would search the whole chain again.
    clear: HashSet<&'a Entry>,
}

impl<'a> CycleFinder<'a> {
    /// The slugs along a chain of ready PRDs that leads from `entry` back to it, such as `[a, b, a]`.
    ///
    /// `depends_on` is called only for the PRDs that the search reaches.
    pub fn through(
        &mut self,
        entry: &'a Entry,
        queue: &QueueIndex<'a>,
        mut depends_on: impl FnMut(&Entry) -> Vec<DependencyName>,
    ) -> Option<Vec<String>> {
        let mut ready_dependencies = |dependent: &'a Entry| {
            let names = depends_on(dependent);
            let queued = names.iter().flat_map(|name| queue.find_all(name, dependent));
            queued.filter(|other| other.state == State::Ready && !self.clear.contains(other)).collect()
        };
        let mut search = CycleSearch::new(Cycles::Any, &mut ready_dependencies);
        if search.visit(entry).is_none() {
            let visited = search.visited;
            self.clear.extend(visited);
            return None;
        }
        let cycle = CycleSearch::new(Cycles::ThroughStart, ready_dependencies).visit(entry)?;
        Some(slugs_around(&cycle))
    }
}

/// What is wrong with one PRD's `dependsOn`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DependencyError {
    /// This name means no PRD, queued or finished.
    Unknown(String),
    /// The slugs along the cycle, such as `[a, b, a]`.
    Cycle(Vec<String>),
}

/// The error of each PRD in `queue`, if it has one. `depends_on[i]` belongs to `queue[i]`, and `finished` holds slugs.
pub fn check_queue(queue: &[Entry], depends_on: &[&[String]], finished: &[String]) -> Vec<Option<DependencyError>> {
    let by_name = QueueIndex::new(queue);
    let mut errors = vec![None; queue.len()];
    let mut edges = vec![Vec::new(); queue.len()];
    for (index, entry) in queue.iter().enumerate().filter(|(_, entry)| entry.state != State::Done) {
        for text in depends_on[index] {
            let name = DependencyName::new(text);
            let matching = by_name.positions_of(&name).into_iter();
            let (itself, others): (Vec<usize>, Vec<usize>) = matching.partition(|other| queue[*other].id == entry.id);
            if !others.is_empty() || finished.iter().any(|slug| name.matches(slug)) {
                edges[index].extend(others);
            } else if !itself.is_empty() {
                edges[index].push(index);
            } else {
                errors[index] = Some(DependencyError::Unknown(text.clone()));
            }
        }
    }
    while let Some(cycle) = first_cycle(&edges) {
        let members: Vec<&Entry> = cycle.iter().map(|index| &queue[*index]).collect();
        let slugs = slugs_around(&members);
        for index in cycle {
            errors[index] = Some(DependencyError::Cycle(slugs.clone()));
            edges[index].clear();
        }
    }
    errors
}

fn first_cycle(edges: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut search = CycleSearch::new(Cycles::Any, |node: usize| edges[node].clone());
    (0..edges.len()).find_map(|node| search.visit(node))
}

fn slugs_around(cycle: &[&Entry]) -> Vec<String> {
    cycle.iter().chain(cycle.first()).map(|entry| entry.slug().to_owned()).collect()
}

/// Which cycles a search reports.
#[derive(Clone, Copy)]
enum Cycles {
    Any,
    ThroughStart,
}

/// A depth-first search that expands each node once.
struct CycleSearch<Node, Successors> {
    wanted: Cycles,
    successors: Successors,
    path: Vec<Node>,
    visited: HashSet<Node>,
}

impl<Node: Copy + Eq + Hash, Successors: FnMut(Node) -> Vec<Node>> CycleSearch<Node, Successors> {
    fn new(wanted: Cycles, successors: Successors) -> Self {
        Self { wanted, successors, path: Vec::new(), visited: HashSet::new() }
    }

    /// The nodes of the first wanted cycle that can be reached from `node`.
    fn visit(&mut self, node: Node) -> Option<Vec<Node>> {
        let is_new = self.visited.insert(node);
        if !is_new {
            let start = match self.wanted {
                Cycles::Any => self.path.iter().position(|earlier| *earlier == node),
                Cycles::ThroughStart => (self.path.first() == Some(&node)).then_some(0),
            };
            return start.map(|start| self.path[start..].to_vec());
        }
        self.path.push(node);
        let cycle = (self.successors)(node).into_iter().find_map(|next| self.visit(next));
        self.path.pop();
        cycle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each PRD as its file name without `prd-` and `.json`, and its `dependsOn`.
    type Prds<'a> = &'a [(&'a str, &'a [&'a str])];

    fn queue_of(prds: Prds) -> Vec<Entry> {
        prds.iter().map(|(name, _)| Entry::parse(&format!("prd-{name}.json")).unwrap()).collect()
    }

    fn strings(items: &[&str]) -> Vec<String> {
        items.iter().map(|item| (*item).to_owned()).collect()
    }

    fn cycle_through_first(prds: Prds) -> Option<String> {
        let queue = queue_of(prds);
        let depends_on = |entry: &Entry| {
            let index = queue.iter().position(|other| other == entry).unwrap();
            DependencyName::list(&strings(prds[index].1))
        };
        CycleFinder::default().through(&queue[0], &QueueIndex::new(&queue), depends_on).map(|slugs| slugs.join(" "))
    }

    fn errors_in(prds: Prds, finished: &[&str]) -> Vec<Option<DependencyError>> {
        let lists: Vec<Vec<String>> = prds.iter().map(|(_, names)| strings(names)).collect();
        let lists: Vec<&[String]> = lists.iter().map(Vec::as_slice).collect();
        check_queue(&queue_of(prds), &lists, &strings(finished))
    }

    #[test]
    fn a_name_is_a_whole_slug_objective_or_file_name_in_any_case() {
        let slug = "2026-03-04-120000-Login";
        for name in [slug, "login", " LOGIN ", "prd-login", "prd-2026-03-04-120000-login~done.md"] {
            assert!(DependencyName::new(name).matches(slug), "{name}");
        }
        for name in ["", "log", "login-page", "2026-03-04-login"] {
            assert!(!DependencyName::new(name).matches(slug), "{name}");
        }
    }

    #[test]
    fn a_prd_does_not_wait_for_itself_and_a_parked_dependency_is_named_first() {
        let queue = queue_of(&[("a", &[]), ("2026-01-01-b~failed", &[]), ("2026-01-02-b", &[])]);
        assert_eq!(QueueIndex::new(&queue).find(&DependencyName::new("a"), &queue[0]), None);
        assert_eq!(QueueIndex::new(&queue).find(&DependencyName::new("b"), &queue[0]), Some(&queue[1]));
    }

    #[test]
    fn ready_and_done_dependencies_are_passed_over() {
        let queue = queue_of(&[("a", &[]), ("b~done", &[]), ("c~draft", &[]), ("d~running", &[])]);
        assert_eq!(first_not_ready(&strings(&["a", "b"]), &queue), None);
        assert_eq!(first_not_ready(&strings(&["d", "c", "a"]), &queue), Some(&queue[2]));
    }

    #[test]
    fn a_prd_is_in_a_cycle_only_if_ready_prds_lead_back_to_it() {
        let past_an_inner_cycle: Prds = &[("a", &["b"]), ("b", &["c"]), ("c", &["b", "a"])];
        assert_eq!(cycle_through_first(past_an_inner_cycle).as_deref(), Some("a b c a"));
        assert_eq!(cycle_through_first(&[("a", &["b"]), ("b", &["c"]), ("c", &["b"])]), None);
        assert_eq!(cycle_through_first(&[("a", &["b"]), ("b~draft", &["a"])]), None);
        assert_eq!(cycle_through_first(&[("a", &["b", "c"]), ("b", &["c"]), ("c", &[])]), None);
    }

    #[test]
    fn each_prd_of_a_chain_is_read_at_most_twice() {
        let queue: Vec<Entry> = (0..200).map(|n| Entry::parse(&format!("prd-{n}.json")).unwrap()).collect();
        let (index, mut finder, mut reads) = (QueueIndex::new(&queue), CycleFinder::default(), 0);
        for entry in &queue {
            let next = |entry: &Entry| {
                reads += 1;
                DependencyName::list(&[(entry.slug().parse::<u32>().unwrap() + 1).to_string()])
            };
            assert_eq!(finder.through(entry, &index, next), None);
        }
        assert!(reads <= 400, "{reads}");
    }

    #[test]
    fn every_cycle_and_unknown_name_in_a_queue_is_reported() {
        let cycle = |slugs: &[&str]| Some(DependencyError::Cycle(strings(slugs)));
        let prds: Prds = &[
            ("tail", &["hen"]),
            ("egg~draft", &["hen"]),
            ("hen", &["old", "egg"]),
            ("selfish", &["selfish"]),
            ("lost", &["nobody"]),
            ("again", &["again"]),
            ("over~done", &["nobody"]),
        ];
        let expected = [
            None,
            cycle(&["hen", "egg", "hen"]),
            cycle(&["hen", "egg", "hen"]),
            cycle(&["selfish", "selfish"]),
            Some(DependencyError::Unknown("nobody".into())),
            None,
            None,
        ];
        assert_eq!(errors_in(prds, &["old", "again"]), expected);
    }
}
