//! A first `.ralph/Dockerfile`, which adds the project's tools to the default image.

use super::recipe::{ImageNeeds, Sourced};
use crate::config::DEFAULT_IMAGE;
use crate::text::one_line;

/// CI runs on Ubuntu, and Debian lacks some of its package names.
const INSTALL_DEBIAN: &str = r#"RUN apt-get update \
    && for package in $DEBIAN_PACKAGES; do \
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$package" \
            || echo "Debian has no package $package"; \
    done \
    && rm -rf /var/lib/apt/lists/*
"#;

/// rattler is the conda project's own installer. It comes from PyPI, so the build needs no image registry.
/// Its threads can crash while Python shuts down, so the script exits at once.
const INSTALL_CONDA: &str = r#"RUN pip install --quiet --no-cache-dir --root-user-action ignore \
        --target /tmp/installer py-rattler==0.30.0 \
    && HOME=/tmp/installer PYTHONPATH=/tmp/installer python3 -c 'import asyncio, os, rattler, sys; \
        machine = rattler.VirtualPackage.detect(); \
        packages = asyncio.run(rattler.solve(["conda-forge"], sys.argv[1:], virtual_packages=machine)); \
        asyncio.run(rattler.install(packages, "/opt/toolchain", show_progress=False)); \
        os._exit(0)' $CONDA_PACKAGES \
    && rm -rf /tmp/installer /opt/toolchain/share/doc
"#;

const INSTALL_PYPI: &str = r#"RUN for package in $PYPI_PROGRAMS; do \
        python3 -m venv "/opt/$package" \
            && "/opt/$package/bin/pip" install --quiet --no-cache-dir "$package" \
            && ln -s "/opt/$package/bin/$package" /usr/local/bin/ || exit 1; \
    done
"#;

/// Without these, some tools use certificate authorities of their own, and miss those that were added to the system.
const CERTIFICATE_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "CARGO_HTTP_CAINFO", "REQUESTS_CA_BUNDLE"];

/// `None` if the default image has everything.
pub fn render(needs: &ImageNeeds) -> Option<String> {
    if needs.is_empty() {
        return None;
    }
    let mut text = format!(
        "# The tools that this project needs. ralphd rebuilds the image when this file changes.\nFROM \
         {DEFAULT_IMAGE}\n"
    );
    text += &section("From Debian", "DEBIAN_PACKAGES", &needs.debian, INSTALL_DEBIAN);
    text += &section("From conda-forge", "CONDA_PACKAGES", &needs.conda, INSTALL_CONDA);
    text += &section("From PyPI", "PYPI_PROGRAMS", &needs.pypi, INSTALL_PYPI);
    let mut variables: Vec<String> = needs.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if !needs.conda.is_empty() {
        variables.push("PATH=/opt/toolchain/bin:$PATH".to_owned());
    }
    if !needs.conda.is_empty() || !needs.pypi.is_empty() {
        variables.extend(CERTIFICATE_VARIABLES.map(|name| format!("{name}=/etc/ssl/certs/ca-certificates.crt")));
        text += &format!("\nENV {}\n", variables.join(" \\\n    "));
    }
    Some(text)
}

fn section(title: &str, variable: &str, packages: &[Sourced], install: &str) -> String {
    if packages.is_empty() {
        return String::new();
    }
    let comments: String =
        packages.iter().map(|package| format!("#   {}, for {}\n", package.value, one_line(&package.source))).collect();
    let names: Vec<&str> = packages.iter().map(|package| package.value.as_str()).collect();
    format!("\n# {title}:\n{comments}ARG {variable}=\"{}\"\n{install}", names.join(" "))
}
