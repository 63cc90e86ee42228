//! The web proxy of a slot. It passes on `CONNECT` and plain `http://` requests to allowed hosts, and never reads TLS.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpStream;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

use super::{Allowlist, Body, PROXY_PORT, Refusal, own_response, remove_hop_headers, serve_http};
use crate::config::Destination;
use crate::network;
use crate::sync::lock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a request got no answer from its destination.
pub enum Failure {
    Refused(Refusal),
    Unreachable { destination: Destination, cause: String },
}

pub struct Proxy {
    allowlist: Allowlist,
    /// The user's own proxies.
    parents: Matcher,
    /// Most clients show only the status of such a request.
    on_failure: Box<dyn Fn(Failure) + Send + Sync>,
}

/// A connection toward a destination.
struct Hop {
    stream: TcpStream,
    /// Whether it leads to the user's own proxy.
    is_parent: bool,
    parent_login: Option<HeaderValue>,
}

/// What a client's connection still has to do after its last response has begun.
#[derive(Default)]
struct Pending {
    /// The client's side and the server's side of a `CONNECT`.
    tunnel: Option<(OnUpgrade, Either<TcpStream, TokioIo<hyper::upgrade::Upgraded>>)>,
    /// Drives the connection to the server or to the user's proxy.
    upstream: Option<AbortOnDropHandle<()>>,
}

impl Proxy {
    pub fn new(allowlist: Allowlist, on_failure: impl Fn(Failure) + Send + Sync + 'static) -> Self {
        let proxies = network::proxies();
        let value = |name: &str| proxies.get(name).cloned().unwrap_or_default();
        let parents = Matcher::builder()
            .all(value("all_proxy"))
            .http(value("http_proxy"))
            .https(value("https_proxy"))
            .no(value("no_proxy"))
            .build();
        Self { allowlist, parents, on_failure: Box::new(on_failure) }
    }

    /// The variables that send a command's requests here, except those for the names in `direct`.
    pub fn variables(direct: &[&str]) -> BTreeMap<String, String> {
        let address = format!("http://127.0.0.1:{PROXY_PORT}");
        let mut variables = BTreeMap::new();
        for (name, value) in [("HTTP_PROXY", &address), ("HTTPS_PROXY", &address), ("NO_PROXY", &direct.join(","))] {
            variables.insert(name.to_owned(), value.clone());
            variables.insert(name.to_lowercase(), value.clone());
        }
        variables.insert("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned());
        // Java reads no proxy variable, and Maven 3.9 has to be told to read Java's settings.
        let java = format!(
            "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={PROXY_PORT} -Dhttps.proxyHost=127.0.0.1 \
             -Dhttps.proxyPort={PROXY_PORT} -Dhttp.nonProxyHosts={} -Daether.connector.http.useSystemProperties=true",
            direct.join("|")
        );
        variables.insert("JAVA_TOOL_OPTIONS".to_owned(), java);
        variables
    }

    pub(super) async fn serve(self: Arc<Self>, stream: DuplexStream) {
        let pending = Mutex::default();
        serve_http(stream, |request| self.answer(request, &pending)).await;
        let tunnel = lock(&pending).tunnel.take();
        if let Some((client, mut server)) = tunnel
            && let Ok(client) = client.await
        {
            const BUFFER: usize = 64 << 10;
            // The client sees an error as the end of its connection.
            let _ =
                tokio::io::copy_bidirectional_with_sizes(&mut TokioIo::new(client), &mut server, BUFFER, BUFFER).await;
        }
    }

    async fn answer(&self, request: Request<Incoming>, pending: &Mutex<Pending>) -> Response<Body> {
        let say = |status, text: &str| own_response(status, "text/plain", format!("ralphd: {text}\n"));
        let is_connect = request.method() == Method::CONNECT;
        let Some(destination) = destination_of(request.uri(), is_connect) else {
            return say(
                StatusCode::BAD_REQUEST,
                "this proxy accepts only CONNECT and http:// requests for a plain host name",
            );
        };
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.connect(&destination, is_connect));
        let answered = match connecting.await.context("it did not answer in time").flatten() {
            Ok(Ok(hop)) if is_connect => open_tunnel(request, &destination, hop, pending).await,
            Ok(Ok(hop)) => forward(request, &destination, hop, pending).await,
            Ok(Err(refusal)) => {
                let response = say(StatusCode::FORBIDDEN, &refusal.to_string());
                (self.on_failure)(Failure::Refused(refusal));
                return response;
            }
            Err(error) => Err(error),
        };
        answered.unwrap_or_else(|error| {
            let cause = format!("{error:#}");
            let response = say(StatusCode::BAD_GATEWAY, &format!("cannot reach {destination}: {cause}"));
            (self.on_failure)(Failure::Unreachable { destination, cause });
            response
        })
    }

    /// Connects to the very addresses that were checked, so that a second answer from DNS changes nothing.
    async fn connect(&self, destination: &Destination, is_connect: bool) -> Result<Result<Hop, Refusal>> {
        if let Err(refusal) = self.allowlist.check_name(destination) {
            return Ok(Err(refusal));
        }
        let resolved = tokio::net::lookup_host(destination.to_string()).await.map(Vec::from_iter);
        let addresses: &[SocketAddr] = resolved.as_deref().unwrap_or_default();
        for address in addresses {
            if let Err(refusal) = self.allowlist.check_address(destination, address.ip()) {
                return Ok(Err(refusal));
            }
        }
        let scheme = if is_connect { "https" } else { "http" };
        let is_this_machine = addresses.iter().any(|address| address.ip().is_loopback());
        let parent = self.parents.intercept(&format!("{scheme}://{destination}").parse()?).filter(|_| !is_this_machine);
        let hop = match parent {
            // Behind a proxy, this machine may be unable to resolve any outside name.
            Some(parent) => {
                let uri = parent.uri();
                ensure!(uri.scheme_str() == Some("http"), "ralphd can pass requests only to an http:// proxy");
                let address = format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
                let stream = TcpStream::connect(&address).await.with_context(|| format!("the proxy {address}"))?;
                Hop { stream, is_parent: true, parent_login: parent.basic_auth().cloned() }
            }
            None => Hop { stream: TcpStream::connect(&*resolved?).await?, is_parent: false, parent_login: None },
        };
        hop.stream.set_nodelay(true)?;
        Ok(Ok(hop))
    }
}

fn destination_of(uri: &Uri, is_connect: bool) -> Option<Destination> {
    let port = match uri.scheme_str() {
        None if is_connect => uri.port_u16()?,
        Some("http") if !is_connect => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Destination::new(uri.host()?, port)
}

async fn open_tunnel(
    request: Request<Incoming>,
    destination: &Destination,
    hop: Hop,
    pending: &Mutex<Pending>,
) -> Result<Response<Body>> {
    let server = if hop.is_parent {
        let address = destination.to_string();
        let mut connect =
            Request::connect(&address).header(header::HOST, &address).body(Empty::<bytes::Bytes>::new())?;
        connect.headers_mut().extend(hop.parent_login.map(|login| (header::PROXY_AUTHORIZATION, login)));
        let response = send(hop.stream, connect, pending).await?;
        if !response.status().is_success() {
            bail!("your proxy answered {}", response.status());
        }
        Either::Right(TokioIo::new(hyper::upgrade::on(response).await?))
    } else {
        Either::Left(hop.stream)
    };
    lock(pending).tunnel = Some((hyper::upgrade::on(request), server));
    Ok(Response::new(Body::default()))
}

async fn forward(
    mut request: Request<Incoming>,
    destination: &Destination,
    hop: Hop,
    pending: &Mutex<Pending>,
) -> Result<Response<Body>> {
    let host = if destination.port == 80 { destination.host().to_owned() } else { destination.to_string() };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    *request.uri_mut() = if hop.is_parent { format!("http://{host}{path}").parse()? } else { path.parse()? };
    let headers = request.headers_mut();
    remove_hop_headers(headers);
    // Another name here would reach another site on the same server.
    headers.insert(header::HOST, host.parse()?);
    headers.extend(hop.parent_login.map(|login| (header::PROXY_AUTHORIZATION, login)));
    let mut response = send(hop.stream, request, pending).await?;
    remove_hop_headers(response.headers_mut());
    Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
}

async fn send<B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<B>,
    pending: &Mutex<Pending>,
) -> Result<Response<Incoming>>
where
    B: hyper::body::Body<Data = bytes::Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // An error of the connection shows in the response.
    let upstream = tokio::spawn(async { drop(connection.with_upgrades().await) });
    lock(pending).upstream = Some(AbortOnDropHandle::new(upstream));
    Ok(sender.send_request(request).await?)
}
