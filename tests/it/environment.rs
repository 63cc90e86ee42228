//! Setup, agents and checks see the same variables, proxies, certificates and user.

use crate::support::*;

const TOKEN: &str = "made-up-value-for-a-registry";

#[test]
fn a_passed_variable_reaches_only_its_step_and_is_redacted() {
    let p = Project::in_containers();
    p.env("REGISTRY_LOGIN", TOKEN);
    p.env("FOR_CHECKS", "yes");
    p.config("setup.env = ['REGISTRY_*']\nchecks.env = 'FOR_CHECKS'");
    p.setup(&[], r#"echo "login $REGISTRY_LOGIN"; record seen "setup $REGISTRY_LOGIN ${FOR_CHECKS:-}""#);
    p.agent(r#"record seen "agent ${REGISTRY_LOGIN:-}${FOR_CHECKS:-}"; finish_story"#);
    p.check("fast", r#"record seen "check ${REGISTRY_LOGIN:-}$FOR_CHECKS""#);
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.records("seen"), [&format!("setup {TOKEN} "), "agent ", "check yes"]);
    for output in [p.read(".ralph/runs/a/setup-001.txt"), p.run(&["check", "--sandbox"]).exits(0).output()] {
        assert!(output.contains("login ") && !output.contains(TOKEN), "{output}");
    }
}

#[test]
fn a_wrong_variable_is_refused_with_its_place() {
    for (config, words) in [
        ("[env]\n'A B' = '1'", "not a valid variable name"),
        ("[env]\nHOME = '/x'", "sets itself"),
        ("[env]\nPATH = 'bin:$PATH'", "not expanded"),
        ("setup.env = ['NPM_TOKEN=hunter2']", "names of variables"),
    ] {
        let p = Project::new();
        p.drop_file("config.toml", config);
        let run = p.run(&["--print-config"]).exits(2).says(&["config.toml:", words]);
        assert!(!run.output().contains("hunter2"));
    }
}

#[test]
fn a_changed_variable_makes_a_check_run_again() {
    let p = Project::new();
    p.config("env.MODE = 'good'\nchecks.fix_attempts = 0");
    p.check("fast", r#"test "$MODE" = good"#);
    p.check("always", "raise gate; await go");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("gate");
    p.config("env.MODE = 'bad'");
    p.raise("go");
    daemon.wait().exits(1);
    p.assert_landed(&[]);
}

#[test]
fn proxies_and_certificates_reach_setup_and_checks() {
    let p = Project::in_containers();
    p.write(p.root.join("ca.pem"), "made-up\n");
    p.env("SSL_CERT_FILE", p.root.join("ca.pem"));
    p.env("https_proxy", "http://127.0.0.1:9");
    p.write(p.home.join(".docker/config.json"), r#"{"proxies": {"default": {"httpProxy": "http://proxy.invalid"}}}"#);
    let show = r#"record seen "${HTTPS_PROXY:-none} $http_proxy $(cat "$NODE_EXTRA_CA_CERTS")""#;
    p.setup(&[], show);
    p.check("fast", show);
    p.run(&["check", "--sandbox"]).exits(0);
    // A check has a network of its own, where this machine's loopback is out of reach.
    assert_eq!(
        p.records("seen"),
        ["http://127.0.0.1:9", "none"].map(|proxy| format!("{proxy} http://proxy.invalid made-up"))
    );
}

#[test]
fn proxies_certificates_and_the_platform_reach_a_build() {
    let p = Project::in_containers();
    let base = SmallImage::new(&p);
    p.write(p.root.join("ca.pem"), "made-up\n");
    p.env("PIP_CERT", p.root.join("ca.pem"));
    p.env("HTTPS_PROXY", "http://proxy.invalid");
    p.drop_file(
        "Dockerfile",
        base.dockerfile("ARG TARGETOS\nRUN echo \"saw $HTTPS_PROXY $(cat $PIP_CERT) $TARGETOS\""),
    );
    p.run(&["image", "build"]).exits(0).says(&["saw http://proxy.invalid made-up linux"]);
}

#[test]
fn a_user_that_the_image_does_not_know_has_a_name_and_a_home() {
    let p = Project::in_containers();
    let base = SmallImage::new(&p);
    p.set("container.image", base.id.as_str());
    p.set("checks.fast", vec!["cat /etc/passwd /etc/group"]);
    p.run(&["check", "--sandbox"]).exits(0).says(&["ralph:x:", "::/tmp/worker:/bin/sh"]);
}

#[test]
fn a_setting_that_the_engine_refuses_is_given_up_with_a_warning() {
    let p = Project::in_containers();
    let engine = EngineProxy::new(&p);
    let mut refusals = vec!["the requested cgroup controller `cpu` is not available", "error mounting \"mqueue\""];
    engine.rule(move |line| Some((500, json!({"message": line.contains("/start").then(|| refusals.pop())??}))));
    p.prd("a", 1);
    p.once().exits(0).says(&["\"private\" is used", "cannot enforce container.cpus"]);
}

#[test]
fn no_cpu_limit_is_set_for_zero() {
    let p = Project::in_containers();
    p.config("container.cpus = 0");
    p.agent("raise busy; await go; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    assert_eq!(docker(&["inspect", "--format", "{{.HostConfig.NanoCpus}}", &p.containers()[0]]), "0");
    p.raise("go");
    daemon.wait().exits(0);
}

#[test]
fn checks_on_the_host_do_not_fail_each_other_over_a_port() {
    let p = Project::new();
    // The first check holds the "port" until the other one has run into it.
    p.check(
        "fast",
        r#"if ! first port; then echo "bind: address already in use"; raise clashed; exit 1; fi
        await clashed; rmdir "$SHARED/port""#,
    );
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0).says(&["one at a time"]);
    assert_eq!(p.calls().len(), 2);
}

/// The engine's description of itself, with one field changed.
pub fn engine_info_with(field: &str, value: Value) -> Value {
    let mut info: Value = serde_json::from_str(&docker(&["info", "--format", "{{json .}}"])).unwrap();
    info[field] = value;
    info
}

#[test]
fn tar_unpacks_another_owners_files_under_rootless_docker() {
    let p = Project::in_containers();
    let info = engine_info_with("SecurityOptions", json!(["name=rootless"]));
    let engine = EngineProxy::new(&p);
    engine.rule(move |line| line.contains("/info").then(|| (200, info.clone())));
    let unpack = "cd /tmp; echo x > file; tar -cf files.tar --owner=4321 --group=4321 file; rm file; tar -xf files.tar";
    p.check("fast", &format!(r#"set -e; [ "$(id -u)" = 0 ]; {unpack}; ! TAR_OPTIONS= tar -xf files.tar"#));
    p.run(&["check", "--sandbox"]).exits(0).says(&["Cannot change ownership"]);
}

#[test]
fn the_docker_snap_is_named_when_it_refuses_a_container() {
    let p = Project::in_containers();
    let info = engine_info_with("DockerRootDir", json!("/var/snap/docker/common/var-lib-docker"));
    let engine = EngineProxy::new(&p);
    engine.rule(move |line| {
        if line.contains("/start") {
            return Some((500, json!({"message": "exec /sbin/docker-init: operation not permitted"})));
        }
        line.contains("/info").then(|| (200, info.clone()))
    });
    p.prd("a", 1);
    p.once().exits(2).says(&["Docker snap", "its official packages"]);
}
