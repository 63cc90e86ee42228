//! Checks a slot's own network: that its services come up, and that nothing gets past the allowlist.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Findings;
use super::inside::Inside;
use crate::config::{Config, NetworkMode, RuntimeKind};
use crate::error::Problem;
use crate::text;

/// Requests each URL with git, first as the variables say and then without a proxy. It prints what git says to the
/// first kind.
const TRY_URLS: &str = r#"export LC_ALL=C GIT_TERMINAL_PROMPT=0
for url; do
    NO_PROXY= no_proxy= git ls-remote -- "$url" 2>&1 &
    git -c http.proxy= ls-remote -- "$url" >/dev/null 2>&1 &
done
wait"#;

pub(super) async fn examine(config: &Config, inside: &Inside<'_>, found: &mut Findings) -> Result<()> {
    if !config.has_slot_network() {
        return Ok(());
    }
    // The first command starts the network.
    inside.run(&["true"]).await.map_err(|error| with_last_log_line(Problem::from_error(&error)))?;
    if !config.services.is_empty() {
        found.ok("services", &format!("ready: {}", text::some_of(&config.services.keys().collect::<Vec<_>>(), 8)));
    }
    if config.network_mode() == NetworkMode::Open {
        found.ok("network", "each slot has its own network, which can reach every host");
    } else if config.runtime == RuntimeKind::Docker {
        prove_isolation(inside, found).await?;
    }
    Ok(())
}

fn with_last_log_line(mut problem: Problem) -> Problem {
    if let Some(line) = problem.output.lines().rfind(|line| !line.trim().is_empty()) {
        problem.cause += &format!(": {}", text::shorten(line.trim(), 300));
    }
    problem
}

/// Listens on all of this machine's addresses for a moment, and has a container try each of them.
async fn prove_isolation(inside: &Inside<'_>, found: &mut Findings) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    let port = listener.local_addr()?.port();
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let _server = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            counter.fetch_add(1, Ordering::SeqCst);
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n").await;
        }
    }));
    let urls: Vec<String> = own_addresses()?.iter().map(|address| format!("http://{address}:{port}/")).collect();
    let argv: Vec<&str> = ["sh", "-c", TRY_URLS, "sh"].into_iter().chain(urls.iter().map(String::as_str)).collect();
    let (_, output) = inside.run(&argv).await?;
    if visits.load(Ordering::SeqCst) > 0 {
        let text = "the allowlist is not enforced: a container reached a listener on this machine";
        found.problem("network", text, "check that the engine gives a container with `--network none` no network");
    } else if output.matches("error: 403").count() < urls.len() {
        let text = format!("the proxy gave an unexpected answer: {}", text::shorten(&text::one_line(&output), 300));
        found.problem("network", &text, "check that git in the image can use http:// addresses");
    } else {
        let addresses = text::count(urls.len(), "address", "addresses");
        found.ok("network", &format!("isolated: a container could not reach a listener at this machine's {addresses}"));
    }
    Ok(())
}

fn own_addresses() -> Result<Vec<IpAddr>> {
    let interfaces = nix::ifaddrs::getifaddrs()?;
    Ok(interfaces.filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip().into())).collect())
}
