//! What a build has to know about this machine, and the classic builder does not tell it.

use crate::network::CertificateFile;
use crate::sandbox::runner::Engine;

/// The folder in a build context that holds this machine's certificate files.
pub const CERTIFICATES_IN_CONTEXT: &str = ".ralphd-certificates";
const CERTIFICATES_IN_IMAGE: &str = "/etc/ralphd/certificates";

/// BuildKit's automatic arguments, as far as `dockerfile` uses them. An unused one would cause a warning.
pub fn platform_arguments(engine: &Engine, target: Option<&str>, dockerfile: &str) -> Vec<(String, String)> {
    let native = format!("linux/{}", engine.architecture());
    let arguments = |(side, platform): (&str, &str)| {
        let architecture = platform.split('/').nth(1).unwrap_or_default();
        let values = [("PLATFORM", platform), ("OS", "linux"), ("ARCH", architecture)];
        values.map(|(name, value)| (format!("{side}{name}"), value.to_owned()))
    };
    let sides = [("BUILD", native.as_str()), ("TARGET", target.unwrap_or(&native))];
    sides.into_iter().flat_map(arguments).filter(|(name, _)| dockerfile.contains(name)).collect()
}

/// `dockerfile`, with instructions after each `FROM` that make its `RUN` steps trust `files`. They are build
/// arguments, so the finished image does not have the variables.
pub fn with_certificates(dockerfile: &str, files: &[CertificateFile]) -> String {
    if files.is_empty() {
        return dockerfile.to_owned();
    }
    let mut added = format!("COPY {CERTIFICATES_IN_CONTEXT} {CERTIFICATES_IN_IMAGE}\nARG");
    for file in files {
        added.extend(file.variables.iter().map(|name| format!(" {name}={CERTIFICATES_IN_IMAGE}/{}", file.name)));
    }
    let mut lines = Vec::new();
    let mut instruction = None;
    for line in dockerfile.lines() {
        lines.push(line);
        let Some(first_word) = line.split_whitespace().next().filter(|word| !word.starts_with('#')) else { continue };
        let keyword = *instruction.get_or_insert(first_word);
        let continues = line.trim_end().ends_with('\\');
        if !continues {
            instruction = None;
            if keyword.eq_ignore_ascii_case("FROM") {
                lines.push(&added);
            }
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stage_gets_the_certificates_and_no_continued_line_is_split() {
        let files = [CertificateFile { name: ".a.pem".into(), contents: Vec::new(), variables: vec!["A", "B"] }];
        let added = "COPY .ralphd-certificates /etc/ralphd/certificates\n\
            ARG A=/etc/ralphd/certificates/.a.pem B=/etc/ralphd/certificates/.a.pem";
        let dockerfile = "# FROM no\nfrom one \\\n AS first\nRUN python -c ' \\\nfrom a import b'\nFROM two";
        let expected = format!(
            "# FROM no\nfrom one \\\n AS first\n{added}\nRUN python -c ' \\\nfrom a import b'\nFROM two\n{added}\n"
        );
        assert_eq!(with_certificates(dockerfile, &files), expected);
        assert_eq!(with_certificates(dockerfile, &[]), dockerfile);
    }
}
