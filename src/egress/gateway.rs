//! The gateway of one agent run. It swaps the run's token for the API key, and counts what the model's answers cost.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use reqwest::{Certificate, Client, NoProxy, Url, redirect};
use serde_json::json;
use tokio::sync::OnceCell;

use super::route::Call;
use super::usage_reader::UsageReader;
use super::{Body, Meter, Route, own_response, remove_hop_headers};
use crate::network;
use crate::sync::blocking;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const CREDENTIAL_HEADERS: [&str; 3] = ["x-api-key", "authorization", "x-goog-api-key"];

pub struct Gateway {
    /// Each route has a client of its own, which is made at its first request.
    routes: Vec<(Route, OnceCell<Client>)>,
    meter: Arc<Meter>,
}

impl Gateway {
    pub fn new(routes: &[Route], meter: Arc<Meter>) -> Self {
        Self { routes: routes.iter().map(|route| (route.clone(), OnceCell::new())).collect(), meter }
    }

    pub(super) async fn answer(&self, mut request: Request<Incoming>) -> Response<Body> {
        let (provider, path) = request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
        let found = self.routes.iter().find(|(route, _)| route.provider == provider);
        let call = found.and_then(|(route, _)| route.call(path, request.uri().query()));
        // After this answer Codex uses plain requests at once. After any other it tries again for seconds.
        if call.is_some() && request.headers().contains_key(header::UPGRADE) {
            return error(StatusCode::UPGRADE_REQUIRED, "the gateway does not support WebSocket");
        }
        let (Some((route, client)), Some(call), &Method::POST) = (found, call, request.method()) else {
            return error(StatusCode::NOT_FOUND, "the gateway forwards only requests to the model");
        };
        let is_allowed = route.credentials.is_empty() || swap_credentials(request.headers_mut(), route);
        if !is_allowed {
            return error(StatusCode::UNAUTHORIZED, "this is not the token of the current run");
        }
        // The CLIs try again after 402, 403 and 429.
        if let Some(cap) = self.meter.refuse_if_spent() {
            return error(StatusCode::BAD_REQUEST, &format!("the run {cap}"));
        }
        let forwarded = async {
            let client = client.get_or_try_init(|| async { blocking(|| new_client(&route.upstream)) }).await?;
            self.forward(client, request, call).await
        };
        forwarded.await.unwrap_or_else(|cause| {
            let host = route.upstream.host_str().unwrap_or_default();
            error(StatusCode::BAD_GATEWAY, &format!("cannot reach {host}: {}", cause.root_cause()))
        })
    }

    async fn forward(&self, client: &Client, request: Request<Incoming>, call: Call) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let request_bytes = body.size_hint().lower();
        remove_hop_headers(&mut head.headers);
        head.headers.remove(header::HOST);
        // A compressed answer could not be counted.
        head.headers.remove(header::ACCEPT_ENCODING);
        let mut reader = call.is_metered.then(|| UsageReader::new(self.meter.clone(), request_bytes));
        let sent = client.post(call.url).headers(head.headers).body(reqwest::Body::wrap(body)).send().await;
        // A request counts while it waits, because the provider bills one that its client gives up.
        if !sent.as_ref().is_ok_and(|response| response.status().is_success())
            && let Some(reader) = reader.take()
        {
            reader.cancel();
        }
        let mut response = Response::from(sent.map_err(reqwest::Error::without_url)?);
        remove_hop_headers(response.headers_mut());
        // Each piece is counted before it is passed on, since a CLI may exit as soon as it has the last one.
        let count = move |frame: hyper::body::Frame<bytes::Bytes>| {
            if let (Some(reader), Some(data)) = (&mut reader, frame.data_ref()) {
                reader.read(data);
            }
            frame
        };
        Ok(response.map(|body| body.map_frame(count).map_err(Into::into).boxed_unsync()))
    }
}

/// Succeeds if a server gives the gateway any answer at `url`. It sends no credential.
pub async fn probe(url: &str) -> Result<()> {
    let url = Url::parse(url)?;
    blocking(|| new_client(&url))?.get(url).timeout(CONNECT_TIMEOUT).send().await?;
    Ok(())
}

/// Puts the key in each header that has a token of `route`. Returns whether there was one.
fn swap_credentials(headers: &mut HeaderMap, route: &Route) -> bool {
    let mut has_token = false;
    for name in CREDENTIAL_HEADERS {
        // Any other credential is dropped, so that no request goes to a stranger's account.
        let Some(sent) = headers.remove(name) else { continue };
        let sent = sent.to_str().unwrap_or_default();
        let (scheme, token) = sent.strip_prefix("Bearer ").map_or(("", sent), |token| ("Bearer ", token));
        if let Some(credential) = route.credentials.iter().find(|credential| credential.token == token)
            && let Ok(mut value) = HeaderValue::from_str(&format!("{scheme}{}", credential.key))
        {
            value.set_sensitive(true);
            headers.insert(name, value);
            has_token = true;
        }
    }
    has_token
}

/// A client with the user's proxies and certificate authorities. A redirect would carry the key to another host.
fn new_client(upstream: &Url) -> Result<Client> {
    network::use_ring_for_tls();
    let mut builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT).no_proxy();
    let proxies = network::proxies();
    let proxy = proxies.get(&format!("{}_proxy", upstream.scheme())).or(proxies.get("all_proxy"));
    if let Some(proxy) = proxy.filter(|_| !network::is_loopback(upstream.as_str())) {
        let exceptions = proxies.get("no_proxy").and_then(|list| NoProxy::from_string(list));
        builder = builder.proxy(reqwest::Proxy::all(proxy)?.no_proxy(exceptions));
    }
    for file in network::certificate_files() {
        builder = builder.tls_certs_merge(Certificate::from_pem_bundle(&file.contents)?);
    }
    Ok(builder.build()?)
}

/// An error in the form that the clients of every provider can show.
fn error(status: StatusCode, message: &str) -> Response<Body> {
    let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
    let body = json!({ "type": "error", "error": { "type": kind, "message": format!("ralphd: {message}") } });
    own_response(status, "application/json", body.to_string())
}
