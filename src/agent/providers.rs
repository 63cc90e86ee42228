//! The credentials of model providers, for the CLIs that can talk to several.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::Access;
use super::host::read_json;
use super::launch::LaunchBuilder;
use crate::error::Problem;

/// Providers that cannot be used without a key, and the variables that may hold it.
pub(super) const KEYS: &[(&str, &[&str])] = &[
    ("anthropic", &["ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN"]),
    ("openai", &["OPENAI_API_KEY"]),
    ("google", &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"]),
    ("openrouter", &["OPENROUTER_API_KEY"]),
    ("xai", &["XAI_API_KEY"]),
    ("groq", &["GROQ_API_KEY"]),
    ("mistral", &["MISTRAL_API_KEY"]),
    ("deepseek", &["DEEPSEEK_API_KEY"]),
    ("cerebras", &["CEREBRAS_API_KEY"]),
];

/// The file of Google's application default credentials, below the home folder.
pub(super) const GOOGLE_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

/// Gives the run the key of its model's provider, or the keys of all providers if the model names none.
///
/// `login_file` is where the CLI saves its logins. A container gets the plain keys from it, in the file `copy`. It
/// gets no OAuth login, because a refresh in the container would use up the token in the user's own file.
pub(super) fn credentials_for_model(
    builder: &mut LaunchBuilder,
    login_file: &Path,
    copy: &str,
) -> Result<Access, Problem> {
    let tool = builder.request.tool;
    let is_isolated = builder.request.is_isolated;
    let provider = model_provider(builder);
    let is_wanted = |name: &str| provider.is_none_or(|provider| provider == name);
    let mut variables: Vec<&str> =
        KEYS.iter().filter(|(name, _)| is_wanted(name)).flat_map(|(_, keys)| *keys).copied().collect();
    let needs_key = provider.is_some() && !variables.is_empty();
    let usual_variable = format!("{}_API_KEY", provider.unwrap_or(tool.name()).to_uppercase().replace('-', "_"));
    variables.push(&usual_variable);
    builder.inherit_env(&variables);

    let logins: Map<String, Value> = serde_json::from_value(read_json(login_file)).unwrap_or_default();
    let (oauth_logins, saved_keys): (Map<String, Value>, Map<String, Value>) =
        logins.into_iter().filter(|(name, _)| is_wanted(name)).partition(|(_, login)| login["type"] == "oauth");
    let has_oauth_login = !oauth_logins.is_empty();
    let has_saved_key = !saved_keys.is_empty();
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
                format!("{tool}'s login cannot go into a container, because refreshing it there would log you out");
            return Err(Problem::new(cause, format!("set {}, or use --no-docker", variables[0])));
        }
        if is_isolated && needs_key && !may_have_own_key {
            let cause = format!("{tool} has no credentials for the model's provider");
            return Err(Problem::new(cause, format!("set {}", variables[0])));
        }
        Access::new(format!("whatever {tool} finds by itself"))
    };
    access.base_url = base_urls(builder).into_iter().next().map(|(_, url)| url);
    Ok(access)
}

/// The provider in a model name such as `openai/gpt-5`.
fn model_provider<'a>(builder: &LaunchBuilder<'a>) -> Option<&'a str> {
    let (provider, _) = builder.request.model?.split_once('/')?;
    Some(provider)
}

/// Each provider that the run may use, with the base URL from its usual variable, if that is set.
pub(super) fn base_urls(builder: &LaunchBuilder) -> Vec<(&'static str, String)> {
    let mut urls = Vec::new();
    for (provider, variable) in [("anthropic", "ANTHROPIC_BASE_URL"), ("openai", "OPENAI_BASE_URL")] {
        if model_provider(builder).is_none_or(|wanted| wanted == provider)
            && let Some(url) = builder.host.get(variable)
        {
            urls.push((provider, url.trim_end_matches('/').to_owned()));
        }
    }
    urls
}

pub(super) fn bedrock(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.inherit_env(&["AWS_*"]);
    builder.copy_env_file("AWS_WEB_IDENTITY_TOKEN_FILE")?;
    builder.copy_env_file("AWS_CA_BUNDLE")?;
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
            format!("the AWS profile {profile} needs SSO or a program of this machine, which a container lacks"),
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
