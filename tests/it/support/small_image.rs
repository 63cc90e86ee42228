//! A base for tests that build images. Some storage drivers read a whole base at every step of a build.

use std::process::Command;

use super::{Project, TEST_IMAGE, docker};

/// Packs what a scripted agent runs, with its libraries.
const PACK: &str = r#"
    programs=$(for name in sh git jq cat env find mkdir rm sort; do echo "/usr/bin/$name"; done)
    mkdir -p /tmp/root/usr/bin && cd /tmp/root && mkdir -m 1777 tmp && ln -s usr/bin bin
    cp --dereference --parents $programs $(ldd $programs | grep -o '/[^ ]*lib[^ ]*\.so[^ ]*' | sort -u) .
    tar -cf "$0" ."#;

/// An image of a few megabytes, cut from the test image. Dropping it removes it and the images built on it.
pub struct SmallImage {
    pub id: String,
    label: String,
}

impl SmallImage {
    pub fn new(p: &Project) -> Self {
        let shared = p.shared.display();
        let label = format!("scratch.project={}", p.root.display());
        let volume = format!("{shared}:{shared}");
        let tar = format!("{shared}/image.tar");
        docker(&["run", "--rm", "--network", "none", "--volume", &volume, TEST_IMAGE, "sh", "-ec", PACK, &tar]);
        Self { id: docker(&["import", "--change", &format!("LABEL {label}"), &tar]), label }
    }

    pub fn dockerfile(&self, steps: &str) -> String {
        format!("FROM {}\n{steps}\n", self.id)
    }
}

impl Drop for SmallImage {
    fn drop(&mut self) {
        for id in docker(&["images", "--quiet", "--filter", &format!("label={}", self.label)]).lines() {
            let _ = Command::new("docker").args(["rmi", id]).output();
        }
    }
}
