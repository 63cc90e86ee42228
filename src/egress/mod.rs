//! The way out of a slot's own network.
//!
//! A relay in that network listens on two ports, and carries each connection to the daemon through a `tunnel`. The
//! daemon serves the first port as a web `proxy` with an `allowlist`, and the second as the `gateway` to the model.
//! So the daemon opens no port, and the rules and the keys never enter a container.

mod allowlist;
mod gateway;
mod meter;
mod proxy;
mod route;
mod tunnel;
mod usage_reader;

use std::convert::Infallible;
use std::sync::Arc;

pub use allowlist::{Allowlist, Refusal};
use bytes::Bytes;
pub use gateway::{Gateway, probe};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
pub use meter::{Cap, Meter};
pub use proxy::{Failure, Proxy};
pub use route::{Api, Credential, Route};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
pub use tunnel::Tunnel;
use tunnel::{Accepted, MAX_CONNECTIONS};

/// The relay's ports. They are below those that the system hands out, and no common server uses them.
const PROXY_PORT: u16 = 31128;
const GATEWAY_PORT: u16 = 31129;

type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// The command that starts the relay.
pub fn relay_argv() -> Vec<String> {
    let ports = [PROXY_PORT, GATEWAY_PORT].map(|port| port.to_string());
    ["node", "-e", include_str!("relay.js")].map(String::from).into_iter().chain(ports).collect()
}

/// Serves the connections of one command. Dropping the result closes them all, and ends the gateway's tokens.
pub fn serve(tunnel: &Tunnel, proxy: Proxy, gateway: Option<Gateway>) -> AbortOnDropHandle<()> {
    let mut accepted = tunnel.listen();
    let proxy = Arc::new(proxy);
    let gateway = gateway.map(Arc::new);
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut tasks = JoinSet::new();
        while let Some(Accepted { port, stream }) = accepted.recv().await {
            while tasks.try_join_next().is_some() {}
            // A task can outlive its connection for a while, for example while it waits for DNS.
            if tasks.len() >= 2 * MAX_CONNECTIONS {
                continue;
            }
            if port == usize::from(PROXY_PORT) {
                tasks.spawn(proxy.clone().serve(stream));
            } else if let Some(gateway) = gateway.clone().filter(|_| port == usize::from(GATEWAY_PORT)) {
                tasks.spawn(async move { serve_http(stream, |request| gateway.answer(request)).await });
            }
        }
    }))
}

async fn serve_http<F>(stream: tokio::io::DuplexStream, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = Response<Body>>,
{
    let service = service_fn(|request| {
        let response = answer(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    // A client that goes away or sends no HTTP is its own problem.
    let _ = http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

fn own_response(status: StatusCode, content_type: &'static str, text: String) -> Response<Body> {
    let mut response = Response::new(Full::from(text).map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Removes the headers that are about one connection, and must not be passed on.
fn remove_hop_headers(headers: &mut HeaderMap) {
    const HOP_HEADERS: [&str; 8] = [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}
