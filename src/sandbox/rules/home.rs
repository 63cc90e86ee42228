//! The files that a container finds in its home folder.

use crate::git::Identity;
use crate::network::CertificateFile;

pub struct HomeFile {
    pub name: String,
    pub contents: Vec<u8>,
    /// The permission bits, if the usual ones will not do.
    pub mode: Option<u32>,
    /// Whether it replaces a file of that name. If not, the changes that setup made to the file last.
    pub overwrites: bool,
}

/// The files to write before each command. `npmrc` is the user's own `~/.npmrc`, which may hold a token.
pub fn home_files(identity: &Identity, npmrc: Option<Vec<u8>>, certificates: Vec<CertificateFile>) -> Vec<HomeFile> {
    let contents = git_config(identity).into_bytes();
    let mut files = vec![HomeFile { name: ".gitconfig".into(), contents, mode: None, overwrites: false }];
    if let Some(contents) = npmrc {
        files.push(HomeFile { name: ".npmrc".into(), contents, mode: Some(0o400), overwrites: true });
    }
    for CertificateFile { name, contents, .. } in certificates {
        files.push(HomeFile { name, contents, mode: None, overwrites: true });
    }
    files
}

fn git_config(identity: &Identity) -> String {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
    let name = escape(&identity.name);
    let email = escape(&identity.email);
    format!("[user]\n\tname = \"{name}\"\n\temail = \"{email}\"\n[safe]\n\tdirectory = *\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_git_config_is_written_once_and_the_npmrc_every_time() {
        let identity = Identity { name: r#"A "B" \C"#.into(), email: "a@example.com".into() };
        assert_eq!(home_files(&identity, None, Vec::new()).len(), 1);

        let files = home_files(&identity, Some(b"token".to_vec()), Vec::new());
        let summary: Vec<_> = files.iter().map(|file| (file.name.as_str(), file.mode, file.overwrites)).collect();
        assert_eq!(summary, [(".gitconfig", None, false), (".npmrc", Some(0o400), true)]);
        assert!(String::from_utf8_lossy(&files[0].contents).contains(r#"name = "A \"B\" \\C""#));
        assert_eq!(files[1].contents, b"token");
    }
}
