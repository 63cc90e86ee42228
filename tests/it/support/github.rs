use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::{Project, Value, json};

pub const GITHUB_TOKEN: &str = "dummy-token-of-the-mock-github";

/// `tests/support/mock_github.py`, which the project's real `gh` talks to for as long as this lives.
pub struct GitHub {
    pub folder: PathBuf,
    server: Child,
}

impl GitHub {
    pub fn serve(p: &Project) -> Self {
        let folder = p.root.join("gh");
        fs::create_dir(&folder).unwrap();
        let mut server = Command::new("python3");
        server.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mock_github.py")).arg(&folder);
        let mut server = server.stdout(Stdio::piped()).spawn().expect("this test needs python3");
        BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        // gh sends every request there, whatever its host.
        let settings = format!("version: 1\nhttp_unix_socket: {}\n", folder.join("socket").display());
        p.write(p.home.join(".config/gh/config.yml"), settings);
        p.env("GH_TOKEN", GITHUB_TOKEN);
        p.env("GH_NO_UPDATE_NOTIFIER", "1");
        p.git(&["remote", "add", "github", "https://github.com/acme/shop.git"]);
        Self { folder, server }
    }

    pub fn put(&self, name: &str, value: &Value) {
        fs::write(self.folder.join("test.draft"), value.to_string()).unwrap();
        fs::rename(self.folder.join("test.draft"), self.folder.join(name)).unwrap();
    }

    /// The owner's open issue with the label `ralph`, apart from what `changes` says.
    pub fn open(&self, number: u64, changes: Value) {
        let issue = json!({
            "id": 9000 + number, "number": number, "title": "Add a thing", "body": "Please.", "state": "open",
            "labels": ["ralph"], "user": {"login": "owner"}, "author_association": "OWNER",
            "html_url": format!("https://github.com/acme/shop/issues/{number}"),
            "repository_url": "https://api.github.com/repos/acme/shop", "comments": [], "events": [],
        });
        self.merge(number, issue, changes);
    }

    pub fn change(&self, number: u64, changes: Value) {
        self.merge(number, self.issue(number), changes);
    }

    fn merge(&self, number: u64, mut issue: Value, changes: Value) {
        issue.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.put(&format!("{number}.json"), &issue);
    }

    fn issue(&self, number: u64) -> Value {
        self.get(&format!("{number}.json"))
    }

    /// One of the mock's files, or null.
    pub fn get(&self, name: &str) -> Value {
        fs::read(self.folder.join(name)).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut value = self.get(name);
        edit(&mut value);
        self.put(name, &value);
    }

    pub fn is_open(&self, number: u64) -> bool {
        self.issue(number)["state"] == "open"
    }

    pub fn comments(&self, number: u64) -> Vec<String> {
        let comments = self.issue(number)["comments"].as_array().unwrap().clone();
        comments.iter().map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    pub fn requests(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("requests")).unwrap_or_default().lines().map(String::from).collect()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
