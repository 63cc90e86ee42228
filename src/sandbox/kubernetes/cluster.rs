//! The client for the API server: its credentials, the requests about pods, and their errors in plain words.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, AttachParams, AttachedProcess, DeleteParams, ListParams, PostParams};
use kube::client::UpgradeConnectionError;
use kube::config::KubeConfigOptions;

use crate::config::KubernetesConfig;
use crate::error::{Problem, Unavailable};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RBAC_HINT: &str = "config/kubernetes/rbac.yaml in ralphd's source has the role that it needs";

#[derive(Clone)]
pub struct Cluster {
    pods: Api<Pod>,
    pub namespace: String,
    pub server: String,
}

/// A request that did not succeed.
pub struct ApiError {
    /// The HTTP status, if there was an answer.
    code: Option<u16>,
    /// Whether a resource quota of the namespace was the reason.
    pub is_over_quota: bool,
    pub problem: Problem,
}

impl From<ApiError> for Unavailable {
    fn from(error: ApiError) -> Self {
        Self(error.problem)
    }
}

impl Cluster {
    /// Uses `kubernetes.context` if it is set. Otherwise uses the kubeconfig's current context, or else the
    /// credentials of the pod that ralphd runs in.
    pub async fn connect(settings: &KubernetesConfig) -> Result<Self> {
        let config = match &settings.context {
            Some(name) => {
                let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
                let config = kube::Config::from_kubeconfig(&options).await;
                config.with_context(|| format!("cannot use kubernetes.context `{name}`"))?
            }
            None => kube::Config::infer().await.map_err(|error| {
                Problem::new("found no Kubernetes cluster", format!("set KUBECONFIG, or run ralphd in a pod: {error}"))
            })?,
        };
        let namespace = settings.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = kube::Client::try_from(config).with_context(|| format!("cannot make a client for {server}"))?;
        Ok(Self { pods: Api::namespaced(client, &namespace), namespace, server })
    }

    /// Awaits `request` with a timeout. `action` completes "cannot ..." in an error.
    async fn send<T>(&self, action: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        let (code, message) = match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => (Some(status.code), status.message),
            Ok(Err(kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)))) => {
                (Some(status.as_u16()), status.to_string())
            }
            Ok(Err(error)) => (None, anyhow::Error::from(error).root_cause().to_string()),
            Err(_) => (None, "no answer".to_owned()),
        };
        let Self { server, namespace, .. } = self;
        let problem = match code {
            None => Problem::without_hint(format!("cannot reach the cluster at {server}: {message}")),
            Some(401) => Problem::new(format!("the cluster at {server} refuses the credentials"), "log in again"),
            // A quota or a security policy also answers 403, but in other words.
            Some(403) if message.contains("cannot ") || message == "403 Forbidden" => Problem::new(
                format!("permission denied to {action} in the namespace {namespace} ({message})"),
                RBAC_HINT,
            ),
            Some(_) => Problem::without_hint(format!("cannot {action} in the namespace {namespace}: {message}")),
        };
        Err(ApiError { code, is_over_quota: message.contains("exceeded quota"), problem })
    }

    pub async fn get(&self, name: &str) -> Result<Option<Pod>, ApiError> {
        self.send("get pods", self.pods.get_opt(name)).await
    }

    pub async fn list(&self, selector: &str) -> Result<Vec<Pod>, ApiError> {
        Ok(self.send("list pods", self.pods.list(&ListParams::default().labels(selector))).await?.items)
    }

    pub async fn create(&self, pod: &Pod) -> Result<(), ApiError> {
        self.send("create pods", self.pods.create(&PostParams::default(), pod)).await?;
        Ok(())
    }

    /// Deletes a pod without a grace period, so that a lost node causes no delay. That is safe because no pod
    /// name is used twice.
    pub async fn delete(&self, name: &str) -> Result<(), ApiError> {
        match self.send("delete pods", self.pods.delete(name, &DeleteParams::default().grace_period(0))).await {
            Err(error) if error.code != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn exec(&self, pod: &str, container: &str, script: &str, tty: bool) -> Result<AttachedProcess, ApiError> {
        const BUFFER_SIZE: usize = 64 << 10;
        let streams = AttachParams::default().container(container).stdin(true).stderr(!tty).tty(tty);
        let streams =
            streams.max_stdin_buf_size(BUFFER_SIZE).max_stdout_buf_size(BUFFER_SIZE).max_stderr_buf_size(BUFFER_SIZE);
        self.send("use pods/exec", self.pods.exec(pod, ["sh", "-c", script], &streams)).await
    }
}
