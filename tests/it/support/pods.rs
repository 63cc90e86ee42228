//! A project on a real cluster. `scripts/test-kubernetes` starts one, and runs the tests that need it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use super::{Project, Value, json};

/// A project in a "restricted" namespace of its own, with no more rights than `config/kubernetes/rbac.yaml` gives.
pub struct InPods {
    project: Project,
    pub namespace: String,
}

impl InPods {
    pub fn new() -> Self {
        let image = std::env::var("RALPHD_TEST_POD_IMAGE").expect("this test is run by scripts/test-kubernetes");
        let project = Project::new();
        let namespace = project.root.file_name().unwrap().to_string_lossy().to_lowercase();
        let this = Self { project, namespace };
        let rbac = include_str!("../../../config/kubernetes/rbac.yaml")
            .replacen("name: ralphd", &format!("name: {}", this.namespace), 1)
            .replace("namespace: ralphd", &format!("namespace: {}", this.namespace));
        fs::write(this.root.join("rbac.yaml"), rbac).unwrap();
        this.kubectl(&["create", "--validate=false", "-f", this.root.join("rbac.yaml").to_str().unwrap()]);

        let own: Value =
            serde_json::from_str(&this.kubectl(&["config", "view", "--minify", "--flatten", "-ojson"])).unwrap();
        let config = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "ralphd", "namespace": this.namespace } }],
            "clusters": [{ "name": "test", "cluster": own["clusters"][0]["cluster"] }],
            "users": [{ "name": "ralphd", "user": { "token": this.kubectl(&["create", "token", "ralphd"]) } }],
        });
        fs::write(this.kubeconfig(), config.to_string()).unwrap();
        this.env("KUBECONFIG", this.kubeconfig());
        this.config(&format!(
            "runtime = 'kubernetes'\ncontainer.memory = '256m'\n[kubernetes]\nimage = '{image}'\n\
             pod_template.spec.containers = [{{ name = 'work', resources.requests.cpu = '10m' }}]"
        ));
        this.inline_agent("finish_story");
        this
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.root.join("kubeconfig")
    }

    pub fn try_kubectl(&self, args: &[&str]) -> Output {
        Command::new("kubectl").args(["--namespace", &self.namespace]).args(args).output().expect("no kubectl")
    }

    /// Runs kubectl with the rights of whoever runs the tests.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        let output = self.try_kubectl(args);
        assert!(output.status.success(), "kubectl {args:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn pods(&self) -> Vec<String> {
        self.kubectl(&["get", "pods", "-ojsonpath={.items[*].metadata.name}"])
            .split_whitespace()
            .map(String::from)
            .collect()
    }

    /// The name of the only pod.
    #[track_caller]
    pub fn pod(&self) -> String {
        let [pod] = self.pods().try_into().expect("one pod");
        pod
    }

    #[track_caller]
    pub fn in_pod(&self, script: &str) -> String {
        self.kubectl(&["exec", &self.pod(), "--container=work", "--", "sh", "-c", script])
    }
}

impl std::ops::Deref for InPods {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for InPods {
    fn drop(&mut self) {
        self.try_kubectl(&["delete", "namespace", &self.namespace, "--wait=false"]);
    }
}
