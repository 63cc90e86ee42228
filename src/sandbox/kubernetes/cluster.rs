//! The API server: credentials, the four things that are done to pods, and its errors in plain words.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, AttachParams, AttachedProcess, DeleteParams, ListParams, PostParams};
use kube::client::UpgradeConnectionError;
use kube::config::KubeConfigOptions;

use crate::config::KubernetesConfig;
use crate::error::Unavailable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RBAC_ADVICE: &str = "config/kubernetes/rbac.yaml in ralphd's source has the role that it needs";

#[derive(Clone)]
pub struct Cluster {
    pods: Api<Pod>,
    pub namespace: String,
    pub server: String,
}

/// A request that did not succeed.
pub struct Refusal {
    /// The HTTP status, if there was an answer.
    code: Option<u16>,
    pub text: String,
}

impl Refusal {
    pub fn is_quota(&self) -> bool {
        self.text.contains("exceeded quota")
    }
}

impl From<Refusal> for Unavailable {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.text)
    }
}

impl Cluster {
    /// Takes the named context, else the kubeconfig's current one, else the credentials of the pod that we run in.
    pub async fn connect(settings: &KubernetesConfig) -> Result<Self> {
        let config = match &settings.context {
            Some(name) => {
                let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
                let config = kube::Config::from_kubeconfig(&options).await;
                config.with_context(|| format!("cannot use kubernetes.context `{name}`"))?
            }
            None => kube::Config::infer().await.map_err(|error| {
                anyhow::anyhow!("found no Kubernetes cluster; set KUBECONFIG, or run ralphd in a pod: {error}")
            })?,
        };
        let namespace = settings.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = kube::Client::try_from(config).with_context(|| format!("cannot make a client for {server}"))?;
        Ok(Self { pods: Api::namespaced(client, &namespace), namespace, server })
    }

    async fn ask<T>(&self, what: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
        let (server, namespace) = (&self.server, &self.namespace);
        let (code, said) = match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => (Some(status.code), status.message),
            Ok(Err(kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)))) => {
                (Some(status.as_u16()), status.to_string())
            }
            Ok(Err(error)) => (None, anyhow::Error::from(error).root_cause().to_string()),
            Err(_) => (None, "no answer".to_owned()),
        };
        let text = match code {
            None => format!("cannot reach the cluster at {server}: {said}"),
            Some(401) => format!("the cluster at {server} refuses the credentials; log in again"),
            Some(403) if said.contains("cannot ") || said == "403 Forbidden" => {
                format!("permission denied to {what} in the namespace {namespace} ({said}); {RBAC_ADVICE}")
            }
            Some(_) => format!("cannot {what} in the namespace {namespace}: {said}"),
        };
        Err(Refusal { code, text })
    }

    pub async fn get(&self, name: &str) -> Result<Option<Pod>, Refusal> {
        self.ask("get pods", self.pods.get_opt(name)).await
    }

    pub async fn list(&self, selector: &str) -> Result<Vec<Pod>, Refusal> {
        Ok(self.ask("list pods", self.pods.list(&ListParams::default().labels(selector))).await?.items)
    }

    pub async fn create(&self, pod: &Pod) -> Result<(), Refusal> {
        self.ask("create pods", self.pods.create(&PostParams::default(), pod)).await.map(drop)
    }

    /// At once, so that a lost node holds nothing up. No name is used twice.
    pub async fn delete(&self, name: &str) -> Result<(), Refusal> {
        match self.ask("delete pods", self.pods.delete(name, &DeleteParams::default().grace_period(0))).await {
            Err(refusal) if refusal.code != Some(404) => Err(refusal),
            _ => Ok(()),
        }
    }

    pub async fn exec(&self, pod: &str, container: &str, script: &str, tty: bool) -> Result<AttachedProcess, Refusal> {
        const BUFFER: usize = 64 << 10;
        let streams = AttachParams::default().container(container).stdin(true).stderr(!tty).tty(tty);
        let streams = streams.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER).max_stderr_buf_size(BUFFER);
        self.ask("use pods/exec", self.pods.exec(pod, ["sh", "-c", script], &streams)).await
    }
}
