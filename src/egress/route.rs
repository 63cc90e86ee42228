//! What the gateway forwards for one provider, and where to.

use url::Url;

use super::GATEWAY_PORT;

/// The kind of interface that a provider has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    /// OpenAI's, which most other providers have too.
    OpenAi,
    Google,
}

/// It has no `Debug`, so that it never gets into a log.
#[derive(Clone)]
pub struct Credential {
    /// What the container has.
    pub token: String,
    /// What the provider gets.
    pub key: String,
}

#[derive(Clone)]
pub struct Route {
    /// The first part of the path at the gateway.
    pub provider: &'static str,
    pub api: Api,
    /// The base URL, with the version of the interface, such as `/v1`.
    pub upstream: Url,
    /// With none, the agent's own credential is passed on.
    pub credentials: Vec<Credential>,
}

/// A request that a route forwards.
pub(super) struct Call {
    pub url: Url,
    /// Whether the answer costs tokens.
    pub is_metered: bool,
}

impl Route {
    /// The base URL for a command in the slot.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{GATEWAY_PORT}/{}", self.provider)
    }

    /// `None` unless `path`, which follows the provider's name, is one of the model's.
    pub(super) fn call(&self, path: &str, query: Option<&str>) -> Option<Call> {
        // Some clients add the version to a base URL, and some do not.
        let path = path.strip_prefix("v1/").or_else(|| path.strip_prefix("v1beta/")).unwrap_or(path);
        let is_metered = match (self.api, path) {
            (Api::Anthropic | Api::OpenAi, "messages")
            | (Api::OpenAi, "responses" | "responses/compact" | "chat/completions") => true,
            (Api::Anthropic, "messages/count_tokens") | (Api::OpenAi, "alpha/search") => false,
            (Api::Google, _) if is_google_call(path) => true,
            _ => return None,
        };
        let mut url = self.upstream.clone();
        url.set_path(&format!("{}/{path}", self.upstream.path().trim_end_matches('/')));
        let query: Vec<&str> = self.upstream.query().into_iter().chain(query).collect();
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        Some(Call { url, is_metered })
    }
}

/// For example, `models/some-model:generateContent`.
fn is_google_call(path: &str) -> bool {
    path.strip_prefix("models/").and_then(|rest| rest.split_once(':')).is_some_and(|(model, method)| {
        model.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
            && matches!(method, "generateContent" | "streamGenerateContent")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(api: Api, path: &str) -> Option<String> {
        let upstream = "https://models.example/team/v1?tenant=1".parse().unwrap();
        let route = Route { provider: "test", api, upstream, credentials: Vec::new() };
        route.call(path, Some("beta=true")).map(|call| call.url.into())
    }

    #[test]
    fn a_call_goes_below_the_base_url() {
        let expected = "https://models.example/team/v1/messages?tenant=1&beta=true";
        assert_eq!(
            [url(Api::Anthropic, "v1/messages"), url(Api::Anthropic, "messages")].map(Option::unwrap),
            [expected; 2]
        );
        assert!(url(Api::Google, "models/big-2.5:streamGenerateContent").is_some());
    }

    #[test]
    fn no_other_path_is_forwarded() {
        for path in [
            "v1/files",
            "v1/messages/batches",
            "v1/messages/../files",
            "/evil.test/messages",
            "models/../x:generateContent",
        ] {
            assert!([Api::Anthropic, Api::OpenAi, Api::Google].iter().all(|api| url(*api, path).is_none()), "{path}");
        }
    }
}
