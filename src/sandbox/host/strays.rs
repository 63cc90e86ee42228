//! Finds and kills what a step left running.
//!
//! `setsid` escapes a session and `env -i` sheds a marker, so a process is ours if it has either.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

/// How long a killed process may take to go. One that is stuck in the kernel never does.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Hunt {
    /// `NAME=slot`, or `NAME=` for every slot.
    marker: String,
    /// The session of the step that has just ended.
    step: Option<Pid>,
}

struct Seen {
    pid: Pid,
    session: Pid,
    marked: bool,
}

impl Hunt {
    pub fn new(variable: &str, slot: Option<usize>, step: Option<Pid>) -> Self {
        let slot = slot.map(|slot| slot.to_string()).unwrap_or_default();
        Self { marker: format!("{variable}={slot}"), step }
    }

    /// Kills until none is left, since they may be forking, and returns how many there were.
    pub fn kill_all(&self) -> io::Result<usize> {
        let started = Instant::now();
        // The step's leader has been reaped, so a process with its number is someone else's.
        let mut sessions: HashSet<Pid> = self.step.into_iter().filter(|leader| !exists(*leader)).collect();
        let mut killed = HashSet::new();
        loop {
            let seen = if cfg!(target_os = "linux") { self.read_proc()? } else { self.ask_ps()? };
            let marked = seen.iter().filter(|process| process.marked);
            sessions.extend(marked.filter(|it| it.pid == it.session || !is_running(it.session)).map(|it| it.session));
            let hit: Vec<Pid> = seen
                .iter()
                .filter(|process| process.marked || sessions.contains(&process.session))
                .map(|process| process.pid)
                .filter(|pid| is_running(*pid) && kill(*pid, Signal::SIGKILL).is_ok())
                .collect();
            match hit.first() {
                None => return Ok(killed.len()),
                Some(pid) if started.elapsed() > PATIENCE => {
                    return Err(io::Error::other(format!("process {pid} outlives SIGKILL")));
                }
                Some(_) => killed.extend(hit),
            }
            std::thread::sleep((started.elapsed() / 4).max(Duration::from_millis(2)));
        }
    }

    fn is_marker(&self, entry: &[u8]) -> bool {
        entry.strip_prefix(self.marker.as_bytes()).is_some_and(|rest| rest.is_empty() || self.marker.ends_with('='))
    }

    fn read_proc(&self) -> io::Result<Vec<Seen>> {
        let own_session = getsid(None)?;
        let mut seen = Vec::new();
        for entry in fs::read_dir("/proc")? {
            let Some(pid) = entry?.file_name().to_str().and_then(parse_pid) else { continue };
            let Some(session) = foreign_session(pid, own_session) else { continue };
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            let marked = memchr::memmem::find(&environment, self.marker.as_bytes()).is_some()
                && environment.split(|byte| *byte == 0).any(|entry| self.is_marker(entry));
            seen.push(Seen { pid, session, marked });
        }
        Ok(seen)
    }

    fn ask_ps(&self) -> io::Result<Vec<Seen>> {
        let own_session = getsid(None)?;
        let listing = std::process::Command::new("/bin/ps").args(["-xEww", "-o", "pid=,stat=,command="]).output()?;
        let living = self.parse_ps(&String::from_utf8_lossy(&listing.stdout));
        let locate = |(pid, marked)| Some(Seen { pid, session: foreign_session(pid, own_session)?, marked });
        Ok(living.into_iter().filter_map(locate).collect())
    }

    /// Each living process, and whether it is marked.
    fn parse_ps(&self, listing: &str) -> Vec<(Pid, bool)> {
        let parse = |line: &str| {
            let mut words = line.split_ascii_whitespace();
            let (pid, state) = (parse_pid(words.next()?)?, words.next()?);
            (!state.starts_with('Z')).then(|| (pid, words.any(|word| self.is_marker(word.as_bytes()))))
        };
        listing.lines().filter_map(parse).collect()
    }
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|pid| *pid > 1).map(Pid::from_raw)
}

/// No step runs in the daemon's own session, nor in session 0 with the kernel's threads.
fn foreign_session(pid: Pid, own_session: Pid) -> Option<Pid> {
    getsid(Some(pid)).ok().filter(|session| *session != own_session && session.as_raw() > 1)
}

fn exists(pid: Pid) -> bool {
    kill(pid, None) != Err(nix::errno::Errno::ESRCH)
}

/// A zombie has ended, though a container without an init never reaps it.
fn is_running(pid: Pid) -> bool {
    if !cfg!(target_os = "linux") {
        return exists(pid);
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let state = memchr::memrchr(b')', &stat).and_then(|name_end| stat.get(name_end + 2));
    !matches!(state, None | Some(b'Z' | b'X'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ps_lines_match_the_whole_marker() {
        let listing = "  20 Ss sleep 9 M=1 A=b\n  21 S  sleep 9 M=12\n  22 Z  (sh) M=1\n  23 R+ vi XM=1\nnoise";
        let marked = |slot| {
            let found = Hunt::new("M", slot, None).parse_ps(listing);
            found.into_iter().filter(|(_, marked)| *marked).map(|(pid, _)| pid.as_raw()).collect::<Vec<_>>()
        };
        assert_eq!(marked(Some(1)), [20]);
        assert_eq!(marked(None), [20, 21]);
    }
}
