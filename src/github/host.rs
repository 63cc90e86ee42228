//! Finds the host of the repository on GitHub. Without `--hostname`, `gh api` asks its default host, where the same
//! name may belong to a stranger.

use anyhow::Result;
use url::Url;

use super::api::RepoAddress;
use super::gh::gh_output;
use crate::git::{Repo, remote};
use crate::process::bounded::quick_output;

const GITHUB: &str = "github.com";
/// gh prefers the remotes with these names, in this order.
const PREFERRED_REMOTES: [&str; 3] = ["upstream", "github", "origin"];

/// The repository that `github.repo` names, or else the one that gh would choose among the remotes.
pub async fn find_repository(repo: &Repo, setting: Option<&str>) -> Result<RepoAddress> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let named = setting.map(str::to_owned).or_else(|| variable("GH_REPO"));
    let address = RepoAddress::parse(named.as_deref())?;
    if address.host.is_some() {
        return Ok(address);
    }
    let mut remotes = remote_addresses(repo)?;
    if let Some(host) = variable("GH_HOST") {
        remotes.retain(|remote| remote.host.as_ref() == Some(&host));
    }
    remotes.sort_by_key(|remote| !remote.name.eq_ignore_ascii_case(&address.name));

    let Some(remote) = choose(repo, remotes, named.is_some()).await? else { return Ok(address) };
    Ok(if named.is_some() { RepoAddress { host: remote.host, ..address } } else { remote })
}

/// The repository on a network to which `remote` pushes.
pub fn address_of(repo: &Repo, remote: &str) -> Result<Option<RepoAddress>> {
    let rewritten = remote::list(repo)?.into_iter().find(|(name, _)| name == remote).map(|(_, url)| url);
    // `insteadOf` may send a repository's own URL to a mirror on this disk.
    let urls =
        [repo.setting(&format!("remote.{remote}.pushurl"))?, rewritten, repo.setting(&format!("remote.{remote}.url"))?];
    let Some((mut address, is_ssh)) = urls.iter().flatten().find_map(|url| parse_url(url)) else { return Ok(None) };
    if is_ssh {
        address.host = address.host.map(resolve_ssh_alias);
    }
    Ok(Some(address))
}

/// Whether `fork` may be a fork of the repository `name`. That may also be one that only holds the issues.
pub fn may_be_parent(repo: &Repo, name: &str, fork: &RepoAddress) -> Result<bool> {
    let named = RepoAddress::parse(Some(name))?.name.to_lowercase();
    let has_same_name = named.rsplit('/').next() == fork.name.to_lowercase().rsplit('/').next();
    Ok(has_same_name || remote_addresses(repo)?.iter().any(|remote| remote.name.eq_ignore_ascii_case(&named)))
}

/// A remote may be on a host that is no GitHub. Only gh's logins tell.
async fn choose(repo: &Repo, remotes: Vec<RepoAddress>, is_named: bool) -> Result<Option<RepoAddress>> {
    let has_login = async |host: &str| {
        gh_output(repo.root(), &["auth", "token", "--hostname", host], "").await.map(|output| output.status.success())
    };
    for remote in &remotes {
        let host = remote.host.as_deref().unwrap_or(GITHUB);
        if host == GITHUB || has_login(host).await? {
            return Ok(Some(remote.clone()));
        }
    }
    // The code may be on one host, and the issues that `github.repo` names on github.com.
    if is_named && !remotes.is_empty() && has_login(GITHUB).await? {
        return Ok(None);
    }
    Ok(remotes.into_iter().next())
}

/// The remotes that are on a network, in gh's order of preference.
fn remote_addresses(repo: &Repo) -> Result<Vec<RepoAddress>> {
    let mut ranked = Vec::new();
    for (name, url) in remote::list(repo)? {
        let Some((mut address, is_ssh)) = parse_url(&url) else { continue };
        if is_ssh {
            address.host = address.host.map(resolve_ssh_alias);
        }
        // `gh repo set-default` writes this setting.
        let chosen = repo.setting(&format!("remote.{name}.gh-resolved"))?;
        if let Some(other) = chosen.as_deref().and_then(|chosen| RepoAddress::parse(Some(chosen)).ok()) {
            address.name = other.name;
        }
        let position = PREFERRED_REMOTES.iter().position(|preferred| *preferred == name).unwrap_or(usize::MAX);
        ranked.push((chosen.is_none(), position, address));
    }
    ranked.sort_by_key(|(is_not_chosen, position, _)| (*is_not_chosen, *position));
    Ok(ranked.into_iter().map(|(_, _, address)| address).collect())
}

/// The address in a remote's URL, and whether git reaches it through ssh.
fn parse_url(text: &str) -> Option<(RepoAddress, bool)> {
    let url = if text.contains("://") {
        Url::parse(text)
    } else {
        let (host, path) = text.split_once(':')?;
        Url::parse(&format!("ssh://{host}/{path}"))
    };
    let url = url.ok()?;
    let host = url.host_str()?.trim_start_matches("www.").to_lowercase();
    let address = RepoAddress::parse(Some(&format!("{host}/{}", url.path().trim_matches('/')))).ok()?;
    address.host.is_some().then(|| (address, url.scheme().contains("ssh")))
}

/// The real name of a host that `~/.ssh/config` may give another one.
fn resolve_ssh_alias(alias: String) -> String {
    let settings = quick_output("ssh", &["-G", "--", &alias]).map(|ssh| ssh.stdout).unwrap_or_default();
    let settings = String::from_utf8_lossy(&settings);
    match settings.lines().find_map(|line| line.strip_prefix("hostname ")) {
        Some("ssh.github.com") => GITHUB.to_owned(),
        Some(host) => host.to_owned(),
        None => alias,
    }
}

#[cfg(test)]
mod tests {
    use super::parse_url;

    #[test]
    fn every_form_of_a_remotes_url_gives_its_host_and_name() {
        for (url, is_ssh) in [
            ("https://me:secret@Git.Acme.example/acme/shop.git", false),
            ("ssh://git@git.acme.example:2222/acme/shop", true),
            ("git@git.acme.example:acme/shop.git", true),
        ] {
            let (address, found_ssh) = parse_url(url).unwrap();
            assert_eq!(
                (address.host.as_deref(), &*address.name, found_ssh),
                (Some("git.acme.example"), "acme/shop", is_ssh)
            );
        }
        for url in ["/srv/acme/shop.git", "../shop", "file:///acme/shop", "https://example.com/shop"] {
            assert!(parse_url(url).is_none(), "{url}");
        }
    }
}
