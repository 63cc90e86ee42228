//! Real repositories work as with git, or are refused at start by name.

use crate::sandbox_suite::add_submodules;
use crate::support::*;

#[track_caller]
fn assert_refused(p: &Project, name: &str) {
    p.prd("a", 1);
    p.once().exits(2).says(&[name]);
    p.assert_state("a", "ready");
}

/// Replaces the repository by a clone of itself, with a longer history.
pub fn reclone(p: &Project, options: &str) {
    p.commit_file("inside/file", "1\n");
    p.commit_file("outside/file", "1\n");
    p.sh(&format!(
        "git clone -q --bare . ../origin.git; git -C ../origin.git config uploadpack.allowFilter true
        git clone -q {options} \"file://$PWD/../origin.git\" ../clone; rm -rf .git *; mv ../clone/.git ../clone/* ."
    ));
}

fn add_a_filter(p: &Project) {
    p.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'");
    p.commit_file(".gitattributes", "*.rot filter=rot\n");
    p.commit_file("old.rot", "plain\n");
}

fn keep_modes_links_and_odd_names(p: &Project) {
    p.sh("echo > tool; chmod +x tool; ln -s README.md link; echo > becomes-folder; git add tool link becomes-folder; git commit -qm More");
    p.agent(
        r#"test -x tool && test -L link || exit 1
        chmod -x tool; chmod +x README.md; ln -s /nowhere dangling; rm link becomes-folder; echo > link
        mkdir becomes-folder; echo > becomes-folder/inner; printf '\0\1\2' > 'odd "name" é*'; echo > ':!x'; mark"#,
    );
    p.prd("a", 1);
    p.once().exits(0);
    let listing = p.git(&["ls-tree", "-r", "--format=%(objectmode)", "main"]);
    assert_eq!(
        p.files("main"),
        [":!x", "README.md", "becomes-folder/inner", "dangling", "link", "odd \"name\" é*", "tool"]
    );
    assert_eq!(
        listing.lines().collect::<Vec<_>>(),
        ["100644", "100755", "100644", "120000", "100644", "100644", "100644"]
    );
    assert_eq!(p.changes(), "");
}

#[test]
fn modes_links_and_odd_names_land_as_they_are() {
    keep_modes_links_and_odd_names(&Project::new());
}

#[test]
fn modes_links_and_odd_names_land_from_containers() {
    keep_modes_links_and_odd_names(&Project::in_containers());
}

#[test]
fn line_endings_follow_the_attributes() {
    let p = Project::new();
    p.commit_file(".gitattributes", "*.bat text eol=crlf\n");
    p.agent(r"printf 'one\r\n' > run.bat; mark");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!([p.show("main", "run.bat").unwrap(), p.read("run.bat")], ["one\n", "one\r\n"]);
}

#[test]
fn filters_apply_on_the_host() {
    let p = Project::new();
    add_a_filter(&p);
    p.check("always", "grep -q plain old.rot && grep -q plain new.rot");
    p.agent("grep -q plain old.rot && cp old.rot new.rot && mark");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!([p.show("main", "new.rot").unwrap(), p.read("new.rot")], ["cynva\n", "plain\n"]);
}

#[test]
fn filters_are_refused_in_containers() {
    let p = Project::in_containers();
    add_a_filter(&p);
    assert_refused(&p, "filter");
}

fn use_lfs(p: &Project) {
    p.sh("git lfs install --skip-repo");
    p.commit_file(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n");
    p.commit_file("old.bin", "payload\n");
}

#[test]
fn lfs_files_stay_pointers_in_git_and_content_on_disk() {
    for p in [Project::new(), Project::in_containers()] {
        use_lfs(&p);
        p.check("fast", r#"grep -q another new.bin && test -z "$(git status --porcelain)""#);
        p.agent(
            "rm old.bin; git checkout old.bin; grep -q payload old.bin || exit 1
            echo draft >new.bin; commit; echo another >new.bin; finish_story; echo loose >loose.bin",
        );
        p.prd("a", 1);
        p.once().exits(0);
        for name in ["new.bin", "loose.bin"] {
            assert!(p.show("main", name).unwrap().contains("oid sha256:"));
        }
        assert_eq!([p.read("new.bin"), p.read("loose.bin")], ["another\n", "loose\n"]);
        assert_eq!(p.sh("git show main^2~2:new.bin | git lfs smudge").trim(), "draft");
    }
}

#[test]
fn an_agent_in_a_container_cannot_make_lfs_download_on_the_host() {
    let p = Project::in_containers();
    use_lfs(&p);
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    p.check("fast", "rm -f missing.bin");
    p.agent(&format!(
        r#"printf '[lfs]\nurl = http://{}\n' >.lfsconfig
        printf 'version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n' >missing.bin; finish_story"#,
        server.local_addr().unwrap(),
        "1".repeat(64)
    ));
    p.prd("a", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["changes .lfsconfig"]);
    assert!(server.accept().is_err());
}

/// Runs `change` in an agent while the user runs `theirs` and commits.
fn merge_with(p: &Project, change: &str, theirs: &str) -> Run {
    p.config("merge.resolve_attempts = 0");
    p.agent(&format!("raise busy; await go; {change}; mark"));
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.sh(&format!("{theirs}; git commit -qam Theirs"));
    p.raise("go");
    daemon.wait()
}

#[test]
fn a_merge_driver_decides_its_files() {
    let p = Project::new();
    p.git(&["config", "merge.sorted.driver", "sort -u -o %A %A %B"]);
    p.commit_file(".gitattributes", "list merge=sorted\n");
    p.commit_file("list", "m\n");
    merge_with(&p, "echo z >> list", "echo a >> list").exits(0);
    assert_eq!(p.read("list"), "a\nm\nz\n");
}

#[test]
fn a_file_added_to_a_renamed_folder_is_a_conflict_as_in_git() {
    let p = Project::new();
    p.commit_file("old/file", "Some content.\n");
    merge_with(&p, "echo > old/added", "git mv old new").exits(1);
    p.assert_state("a", "conflict");
}

fn work_in_a_shallow_clone(p: &Project) {
    reclone(p, "--depth 1");
    merge_with(p, "git log >/dev/null && work && commit", "echo 2 > inside/file").exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "inside/file", "outside/file"]);
    p.assert_sound();
}

#[test]
fn a_shallow_clone_works() {
    work_in_a_shallow_clone(&Project::new());
}

#[test]
fn a_shallow_clone_works_in_containers() {
    work_in_a_shallow_clone(&Project::in_containers());
}

#[test]
fn a_sparse_checkout_loses_no_file_and_stays_sparse() {
    let p = Project::new();
    reclone(&p, "");
    p.git(&["sparse-checkout", "set", "--sparse-index", "inside", ".ralph"]);
    p.check("always", "test -e outside/file");
    p.agent("echo 2 > inside/file; echo > outside/new; mark");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "inside/file", "outside/file", "outside/new"]);
    assert_eq!([p.read("inside/file"), p.changes()], ["2\n", ""]);
    assert!(!p.exists("outside"));
}

#[test]
fn a_partial_clone_follows_its_remote() {
    for filter in ["blob:none", "tree:0"] {
        let p = Project::new();
        reclone(&p, &format!("--filter={filter}"));
        p.sh("git clone -q ../origin.git ../theirs; cd ../theirs; echo 2 >inside/file; git commit -qam Theirs; git push -q");
        p.config("merge.push = true\nchecks.fast = ['grep -q 2 inside/file']");
        p.prd("a", 1);
        p.once().exits(0);
        assert_eq!(p.rev("origin/main"), p.rev("main"));
    }
}

#[test]
fn other_storage_formats_are_refused() {
    for (option, name) in [("--object-format=sha256", "SHA-256"), ("--ref-format=reftable", "reftable")] {
        let p = Project::new();
        // If git is too old to create this format, the test only writes the setting that declares it.
        let by_hand = "git config core.repositoryFormatVersion 1; git config extensions.refStorage reftable";
        p.sh(&format!("rm -rf .git; if git init -q {option}; then git commit -q --allow-empty -m First; else git init -q; {by_hand}; fi"));
        assert_refused(&p, name);
    }
}

#[test]
fn a_checked_out_submodule_is_never_replaced_by_a_file() {
    for replacement in ["ln -s ../README.md vendor/lib", "rmdir vendor; echo >vendor"] {
        let p = Project::new();
        add_submodules(&p);
        p.write("vendor/lib/mine", "precious");
        p.agent(&format!("git rm -q --cached vendor/lib; rm -r vendor/lib .gitmodules; {replacement}; finish_story"));
        p.prd("a", 1);
        p.once().exits(1);
        assert_mentions(&p.failure("a"), &["would be overwritten", "vendor/lib"]);
        assert_eq!(p.read("vendor/lib/mine"), "precious");
    }
}

#[test]
fn a_moved_submodule_does_not_land() {
    let p = Project::new();
    add_submodules(&p);
    p.agent("mv vendor/lib lib; git config -f .gitmodules submodule.vendor/lib.path lib; finish_story");
    p.prd("a", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &[".gitmodules lists lib, but there is no submodule"]);
}

#[test]
fn a_pin_to_another_submodules_commit_does_not_land() {
    let p = Project::new();
    add_submodules(&p);
    let pin = p.rev("main:vendor/lib");
    let other = p.git(&["-C", "vendor/lib/inner", "rev-parse", "HEAD"]);
    p.agent(&format!("git update-index --cacheinfo 160000,{},vendor/lib; finish_story", other.trim()));
    p.prd("a", 1);
    p.once().exits(0).says(&["dropped changes to submodules: vendor/lib"]);
    assert_eq!(p.rev("main:vendor/lib"), pin);
}

#[test]
fn a_submodule_whose_clone_lacks_the_pinned_commit_is_refused() {
    let p = Project::new();
    p.sh(&format!(
        "git config --global protocol.file.allow always; git clone -q . ../library
        git submodule add -q \"$PWD/../library\" library
        git update-index --cacheinfo 160000,{},library; git commit -qm 'Add a submodule'",
        "1".repeat(40)
    ));
    assert_refused(&p, "does not have the commit");
}
