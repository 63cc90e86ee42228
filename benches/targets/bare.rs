//! The baseline: one container through the engine's API, with nothing around it.

use std::path::Path;

use anyhow::Result;
use bollard::Docker;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use futures_util::TryStreamExt;

use crate::scratch::IMAGE;

pub struct Bare {
    docker: Docker,
    runtime: tokio::runtime::Runtime,
}

impl Bare {
    pub fn connect() -> Result<Self> {
        let runtime = tokio::runtime::Runtime::new()?;
        Ok(Self { docker: runtime.block_on(async { Docker::connect_with_defaults() })?, runtime })
    }

    /// Create, start, wait, remove. `folders` are mounted, and the first is the working directory.
    pub fn run(&self, folders: &[&Path], network: &str, env: &[String], script: &str) -> Result<()> {
        let body = ContainerCreateBody {
            image: Some(IMAGE.to_owned()),
            entrypoint: Some(["sh", "-c", script].map(String::from).into()),
            env: Some(env.to_vec()),
            user: Some(nix::unistd::geteuid().to_string()),
            working_dir: folders.first().map(|folder| folder.display().to_string()),
            host_config: Some(HostConfig {
                binds: Some(folders.iter().map(|folder| format!("{0}:{0}", folder.display())).collect()),
                network_mode: Some(network.to_owned()),
                init: Some(true),
                memory: Some(5 << 30),
                log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        };
        self.runtime.block_on(async {
            let id = self.docker.create_container(None, body).await?.id;
            let run = async {
                self.docker.start_container(&id, None).await?;
                self.docker.wait_container(&id, None).try_next().await
            };
            let result = run.await;
            self.docker.remove_container(&id, None).await?;
            result?;
            Ok(())
        })
    }
}
