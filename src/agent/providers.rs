//! The credentials of model providers, for the CLIs that can talk to several.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::host::read_json;
use super::launch::LaunchBuilder;
use super::{Access, Host};
use crate::config::is_variable_name;
use crate::egress::Api;
use crate::error::Problem;

/// A provider that cannot be used without a key.
pub(super) struct Provider {
    pub name: &'static str,
    pub api: Api,
    /// The base URL, with the version of the interface.
    pub url: &'static str,
    pub key_variables: &'static [&'static str],
}

const fn provider(name: &'static str, api: Api, url: &'static str, key_variables: &'static [&'static str]) -> Provider {
    Provider { name, api, url, key_variables }
}

pub(super) const ANTHROPIC: Provider = provider(
    "anthropic",
    Api::Anthropic,
    "https://api.anthropic.com/v1",
    &["ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN"],
);
pub(super) const OPENAI: Provider = provider("openai", Api::OpenAi, "https://api.openai.com/v1", &["OPENAI_API_KEY"]);

pub(super) const PROVIDERS: [Provider; 9] = [
    ANTHROPIC,
    OPENAI,
    provider(
        "google",
        Api::Google,
        "https://generativelanguage.googleapis.com/v1beta",
        &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
    ),
    provider("openrouter", Api::OpenAi, "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    provider("xai", Api::OpenAi, "https://api.x.ai/v1", &["XAI_API_KEY"]),
    provider("groq", Api::OpenAi, "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    provider("mistral", Api::OpenAi, "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
    provider("deepseek", Api::OpenAi, "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    provider("cerebras", Api::OpenAi, "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"]),
];

/// The providers whose key is not in `<PROVIDER>_API_KEY`. The gateway does not know them.
const OTHER_KEYS: [(&str, &str); 8] = [
    ("azure-openai-responses", "AZURE_OPENAI_API_KEY"),
    ("azure-openai-responses", "AZURE_OPENAI_BASE_URL"),
    ("azure-openai-responses", "AZURE_OPENAI_RESOURCE_NAME"),
    ("vercel-ai-gateway", "AI_GATEWAY_API_KEY"),
    ("huggingface", "HF_TOKEN"),
    ("opencode-go", "OPENCODE_API_KEY"),
    ("kimi-coding", "KIMI_API_KEY"),
    // pi also takes `GH_TOKEN`, but an agent could push with that.
    ("github-copilot", "COPILOT_GITHUB_TOKEN"),
];

/// A credential with this in it is the token of a Claude subscription, whichever variable holds it.
const SUBSCRIPTION_SIGN: &str = "sk-ant-oat";

impl Provider {
    /// The base URL with its version, given the one that the user has set. Anthropic's is usually written without.
    pub fn upstream(&self, base_url: Option<&str>) -> String {
        let Some(base_url) = base_url.map(str::trim) else { return self.url.to_owned() };
        let (path, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
        let path = path.trim_end_matches('/');
        let version = if self.api == Api::Anthropic && !path.ends_with("/v1") { "/v1" } else { "" };
        format!("{path}{version}{query}")
    }
}

/// The file of Google's application default credentials, below the home folder.
pub(super) const GOOGLE_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

/// Gives the run the key of its model's provider, or the keys of all providers if the model names none.
///
/// `login_file` is where the CLI saves its logins. A container gets the plain keys from it, in the file `copy`. It
/// gets no OAuth login, because a refresh in the container would use up the token in the user's own file.
/// `own_settings` is the text of the user's settings that the run gets.
pub(super) fn credentials_for_model(
    builder: &mut LaunchBuilder,
    login_file: &Path,
    copy: &str,
    own_settings: &str,
) -> Result<Access, Problem> {
    let tool = builder.request.program.tool;
    let is_isolated = builder.request.is_isolated;
    let provider = model_provider(builder);
    let is_wanted = |name: &str| provider.is_none_or(|provider| provider == name);
    let known = PROVIDERS.iter().filter(|known| is_wanted(known.name));
    let mut variables: Vec<&str> = known.clone().flat_map(|known| known.key_variables).copied().collect();
    let needs_key = provider.is_some() && !variables.is_empty();
    let usual_variable = format!("{}_API_KEY", provider.unwrap_or(tool.name()).to_uppercase().replace('-', "_"));
    variables.extend(OTHER_KEYS.iter().filter(|(name, _)| provider == Some(name)).map(|(_, variable)| variable));
    variables.push(&usual_variable);
    builder.inherit_env(&variables);

    let logins: Map<String, Value> = serde_json::from_value(read_json(login_file)).unwrap_or_default();
    let (oauth_logins, saved_keys): (Map<String, Value>, Map<String, Value>) =
        logins.into_iter().filter(|(name, _)| is_wanted(name)).partition(|(_, login)| login["type"] == "oauth");
    let has_oauth_login = !oauth_logins.is_empty();
    let has_saved_key = !saved_keys.is_empty();
    // The gateway would send the key past a base URL that only the CLI's own settings name.
    let may_swap_keys = !own_settings.to_lowercase().contains("baseurl");
    for known in known {
        add_route(builder, known, saved_keys.get(known.name), may_swap_keys)?;
    }
    if is_isolated && has_saved_key {
        builder.file(copy, Value::Object(saved_keys).to_string());
    }

    let may_have_own_key = builder.uses_user_config() || builder.user_args().iter().any(|arg| arg == "--api-key");
    let mut access = if provider == Some("amazon-bedrock") {
        bedrock(builder)?
    } else if matches!(provider, Some("google-vertex" | "google-vertex-anthropic")) {
        vertex(builder)?
    } else if has_oauth_login && !is_isolated {
        Access::by_subscription(format!("login ({})", login_file.display()))
    } else if has_saved_key {
        Access::new(format!("API key ({})", login_file.display()))
    } else if let Some(variable) = variables.iter().find(|name| builder.host.has(name)) {
        Access::new(format!("API key ({variable})"))
    } else {
        if has_oauth_login {
            let cause =
                format!("{tool}'s login cannot be used in a container, because refreshing it there would log you out");
            return Err(Problem::new(cause, format!("set {}, or use --no-docker", variables[0])));
        }
        if is_isolated && needs_key && !may_have_own_key {
            let cause = format!("{tool} has no credentials for the model's provider");
            return Err(Problem::new(cause, format!("set {}", variables[0])));
        }
        Access::new(format!("whatever {tool} finds automatically"))
    };
    access.base_url = user_base_urls(builder).into_values().next();
    Ok(access)
}

fn add_route(
    builder: &mut LaunchBuilder,
    provider: &Provider,
    saved: Option<&Value>,
    may_swap_keys: bool,
) -> Result<(), Problem> {
    let base_url = user_base_urls(builder).remove(provider.name);
    // pi also takes a command, or the name of a variable, in place of a saved key.
    let is_reference = |key: &str| key.starts_with(['!', '$']) || (is_variable_name(key) && key == key.to_uppercase());
    let saved_key = saved.and_then(|login| login["key"].as_str()).filter(|key| !is_reference(key));
    let in_variables = provider.key_variables.iter().filter_map(|name| builder.host.get(name));
    let mut keys: Vec<&str> = in_variables.chain(saved_key).collect();
    if keys.is_empty() && base_url.is_none() && model_provider(builder).is_none() {
        return Ok(());
    }
    if !may_swap_keys || keys.iter().any(|key| key.contains(SUBSCRIPTION_SIGN)) {
        keys.clear();
    }
    builder.routes.add(provider, base_url.as_deref(), &keys)?;
    Ok(())
}

/// The provider in a model name such as `openai/gpt-5`.
fn model_provider<'a>(builder: &LaunchBuilder<'a>) -> Option<&'a str> {
    let (provider, _) = builder.request.model?.split_once('/')?;
    Some(provider)
}

/// Each provider that the run may use, with the base URL from its usual variable, if that is set.
fn user_base_urls(builder: &LaunchBuilder) -> BTreeMap<&'static str, String> {
    let mut urls = BTreeMap::new();
    for (provider, variable) in [("anthropic", "ANTHROPIC_BASE_URL"), ("openai", "OPENAI_BASE_URL")] {
        if model_provider(builder).is_none_or(|wanted| wanted == provider)
            && let Some(url) = builder.host.get(variable)
        {
            urls.insert(provider, url.trim_end_matches('/').to_owned());
        }
    }
    urls
}

/// The base URLs that the CLI has to be told. Call this after [`credentials_for_model`].
pub(super) fn base_urls(builder: &LaunchBuilder) -> BTreeMap<&'static str, String> {
    let mut urls = user_base_urls(builder);
    urls.extend(builder.routes.gateway.iter().map(|route| (route.provider, route.address())));
    urls
}

/// Sets the value at `path` in a CLI's settings, and makes the objects on the way.
pub(super) fn set_setting(settings: &mut Value, path: &[&str], value: impl Into<Value>) {
    let place = path.iter().fold(settings, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(Map::new());
        }
        &mut parent[key]
    });
    *place = value.into();
}

/// Lets the agent reach the addresses in those variables of the host that `patterns` names.
pub(super) fn allow_urls_in(builder: &mut LaunchBuilder, patterns: &[&str]) {
    for (_, url) in builder.host.matching(patterns) {
        builder.routes.allow_url(url);
    }
}

pub(super) fn aws_region(host: &Host) -> &str {
    host.get("AWS_REGION").or(host.get("AWS_DEFAULT_REGION")).unwrap_or("us-east-1")
}

pub(super) fn bedrock(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.inherit_env(&["AWS_*"]);
    builder.copy_env_file("AWS_WEB_IDENTITY_TOKEN_FILE")?;
    builder.copy_env_file("AWS_CA_BUNDLE")?;
    allow_urls_in(builder, &["ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL*"]);
    let region = aws_region(&builder.host);
    for service in ["bedrock-runtime", "bedrock", "sts"] {
        builder.routes.allow(&[&format!("{service}.{region}.amazonaws.com")]);
    }
    let host = &builder.host;
    let key_variable = ["AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID"].into_iter().find(|name| host.has(name));
    let profile = host.get("AWS_PROFILE").unwrap_or("default").to_owned();
    let source = key_variable.map_or(format!("profile {profile}"), String::from);
    let mut access = Access::new(format!("Amazon Bedrock ({source})"));
    let uses_profile = key_variable.is_none() || host.has("AWS_PROFILE");
    if !builder.request.is_isolated || !uses_profile {
        return Ok(access);
    }

    let read = |variable, default| fs::read_to_string(host.path(variable, default)).unwrap_or_default();
    let config = read("AWS_CONFIG_FILE", ".aws/config");
    let credentials = read("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials");
    let both_files = format!("{config}\n{credentials}");
    // The agent gets only the profiles that it needs, and none of the user's others.
    let profiles = with_source_profiles(&both_files, &profile);
    let sections = aws_sections(&both_files, &profiles);
    if sections.contains("sso_") || sections.contains("credential_process") {
        access.warn(Problem::new(
            format!(
                "the AWS profile {profile} needs SSO or a program on this machine, which a container does not have"
            ),
            "export its keys with `aws configure export-credentials --format env`",
        ));
    }
    builder.env_file("AWS_CONFIG_FILE", aws_sections(&config, &profiles));
    builder.env_file("AWS_SHARED_CREDENTIALS_FILE", aws_sections(&credentials, &profiles));
    Ok(access)
}

/// The sections of an AWS config or credentials file that belong to these profiles.
fn aws_sections(text: &str, profiles: &[String]) -> String {
    let mut sections = String::new();
    let mut is_wanted = false;
    for line in text.split_inclusive('\n') {
        if let Some((header, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_wanted = profiles.iter().any(|name| name == header.trim_start_matches("profile ").trim());
        }
        if is_wanted {
            sections.push_str(line);
        }
    }
    sections
}

/// `profile`, and every profile from which it gets its role through `source_profile`.
fn with_source_profiles(text: &str, profile: &str) -> Vec<String> {
    let mut profiles = vec![profile.to_owned()];
    loop {
        let sections = aws_sections(text, &profiles);
        let settings = sections.lines().filter_map(|line| line.split_once('='));
        let mut sources = settings.filter(|(key, _)| key.trim() == "source_profile").map(|(_, name)| name.trim());
        let Some(source) = sources.find(|source| profiles.iter().all(|known| known != source)) else { return profiles };
        profiles.push(source.to_owned());
    }
}

pub(super) fn vertex(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
    builder.inherit_env(&["CLOUD_ML_REGION", "VERTEX_*", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT", FILE_VARIABLE]);
    allow_urls_in(builder, &["ANTHROPIC_VERTEX_BASE_URL"]);
    builder.routes.allow(&["oauth2.googleapis.com", "aiplatform.googleapis.com", "us-east5-aiplatform.googleapis.com"]);
    for (_, region) in
        builder.host.matching(&["CLOUD_ML_REGION", "VERTEX_REGION_*", "VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION"])
    {
        builder.routes.allow(&[&format!("{region}-aiplatform.googleapis.com")]);
    }
    if builder.host.has(FILE_VARIABLE) {
        builder.copy_env_file(FILE_VARIABLE)?;
        return Ok(Access::new(format!("Google Vertex AI ({FILE_VARIABLE})")));
    }
    // Google's refresh tokens can be used many times, so a copy is safe.
    if builder.request.is_isolated
        && let Ok(login) = fs::read(builder.host.in_home(GOOGLE_LOGIN))
    {
        builder.env_file(FILE_VARIABLE, login);
    }
    Ok(Access::new("Google Vertex AI (application default credentials)"))
}
