//! `ralphd web`: an HTTP server on this machine, which lets in only the browser that has its token.

mod output;
mod routes;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use routes::{Answer, Routes};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::Sources;
use crate::error::Problem;
use crate::sync::blocking;
use crate::text::{digest, random_token};

const MAX_CONNECTIONS: usize = 128;
const MAX_BODY_BYTES: usize = 1 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    token: String,
    routes: Routes,
}

impl Server {
    pub async fn bind(sources: Sources, since: Timestamp, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            Problem::new(
                format!("cannot listen on port {port}: {error}"),
                "choose another with --port, or omit --port to use a free one",
            )
        })?;
        let site = Site { token: new_token()?, routes: Routes::new(sources, since) };
        Ok(Self { listener, site: Arc::new(site) })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/?token={}", self.listener.local_addr()?, self.site.token))
    }

    pub async fn serve(self) {
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = connections.clone().acquire_owned().await {
            let Ok((stream, _)) = self.listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let site = self.site.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(site.respond(request).await) });
                let mut builder = http1::Builder::new();
                builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
                // A client that goes away is its own problem.
                let _ = builder.serve_connection(TokioIo::new(stream), service).await;
                drop(permit);
            });
        }
    }
}

fn new_token() -> Result<String> {
    random_token().ok().context("cannot create a token")
}

impl Site {
    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let nonce = new_token().unwrap_or_default();
        let Answer { status, content_type, body } = self.answer(request, &nonce).await;
        let policy = format!(
            "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; connect-src 'self'; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        );
        let response = Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::CONTENT_SECURITY_POLICY, policy)
            .header(header::CACHE_CONTROL, "no-store")
            .header(header::REFERRER_POLICY, "same-origin")
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        response.body(Full::from(body)).unwrap_or_default()
    }

    async fn answer(&self, request: Request<Incoming>, nonce: &str) -> Answer {
        let (head, body) = request.into_parts();
        if let Some(refusal) = self.refusal(&head) {
            return refusal;
        }
        let Ok(Ok(body)) = tokio::time::timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await
        else {
            return Answer::error(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large, or too slow");
        };
        blocking(|| self.routes.answer(&head.method, head.uri.path(), &body.to_bytes(), nonce))
    }

    /// Another site can make a browser send requests here, and can point its own name at this machine.
    fn refusal(&self, request: &Parts) -> Option<Answer> {
        let value_of = |name| request.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = value_of(header::HOST).unwrap_or_default();
        // Any port will do, because a tunnel may have another.
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        if !["127.0.0.1", "localhost", "[::1]"].contains(&name) {
            return Some(Answer::error(StatusCode::FORBIDDEN, "this server answers only to 127.0.0.1 and localhost"));
        }
        if value_of(header::ORIGIN).is_some_and(|origin| origin != format!("http://{host}")) {
            return Some(Answer::error(StatusCode::FORBIDDEN, "this request comes from another site"));
        }
        let mut query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let in_query = query.find(|(name, _)| name == "token").map(|(_, token)| token);
        let token =
            value_of(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).or(in_query.as_deref());
        // Digests are compared, so that the time of the comparison says nothing about the token.
        let is_known = token.is_some_and(|token| digest([token]) == digest([&self.token]));
        let advice = "the token is wrong or missing; open the address that `ralphd web` printed";
        (!is_known).then(|| Answer::error(StatusCode::UNAUTHORIZED, advice))
    }
}
