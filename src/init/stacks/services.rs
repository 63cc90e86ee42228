//! Chooses the servers that the tests need, from the project's CI or else from its compose file.

use std::collections::BTreeMap;

use crate::init::files::ProjectFiles;
use crate::init::recipe::{Recipe, Service};
use crate::init::sources::{Server, Sources, compose};

struct Kind {
    /// The name of an image of this kind starts with one of these.
    names: &'static [&'static str],
    port: u16,
    /// It goes over TCP, because a database first answers on its socket while it is still setting itself up.
    ready: &'static str,
    /// The image does not start without a variable whose name has the first text in it, or without the second one.
    without_password: Option<(&'static str, (&'static str, &'static str))>,
}

const KINDS: [Kind; 7] = [
    Kind {
        names: &["postgres", "postgis", "pgvector", "timescaledb"],
        port: 5432,
        ready: "pg_isready -h 127.0.0.1",
        without_password: Some(("_PASSWORD", ("POSTGRES_HOST_AUTH_METHOD", "trust"))),
    },
    Kind {
        names: &["mysql"],
        port: 3306,
        ready: "mysqladmin ping -h 127.0.0.1",
        without_password: Some(("_ROOT_PASSWORD", ("MYSQL_ALLOW_EMPTY_PASSWORD", "yes"))),
    },
    Kind {
        names: &["mariadb"],
        port: 3306,
        ready: "mariadb-admin ping -h 127.0.0.1",
        without_password: Some(("_ROOT_PASSWORD", ("MYSQL_ALLOW_EMPTY_PASSWORD", "yes"))),
    },
    Kind { names: &["redis"], port: 6379, ready: "redis-cli ping", without_password: None },
    Kind { names: &["valkey"], port: 6379, ready: "valkey-cli ping", without_password: None },
    Kind { names: &["mongo"], port: 27017, ready: "bash -c ': </dev/tcp/127.0.0.1/27017'", without_password: None },
    Kind {
        names: &["rabbitmq"],
        port: 5672,
        ready: "nc -z 127.0.0.1 5672 || bash -c ': </dev/tcp/127.0.0.1/5672'",
        without_password: None,
    },
];

/// Images whose names start like a database's, and that are only tools for one.
const TOOLS: [&str; 6] = ["admin", "commander", "exporter", "express", "insight", "postgrest"];

pub fn detect(files: &ProjectFiles, sources: &Sources, recipe: &mut Recipe) {
    let in_ci = sources.jobs.iter().filter(|job| !job.servers.is_empty());
    // Another job may test against a variant, such as a fork of the database.
    let in_ci = in_ci.min_by_key(|job| job.servers.iter().any(|server| job.source.contains(&server.name)));
    let servers = match in_ci {
        Some(job) => job.servers.clone(),
        // A compose file also starts web servers and tools that no test needs.
        None => {
            compose::read(files, &mut recipe.warnings).into_iter().filter(|server| kind_of(server).is_some()).collect()
        }
    };
    let mut taken_ports = Vec::new();
    for server in servers {
        let kind = kind_of(&server);
        let Server { name, source, .. } = &server;
        if kind.is_some_and(|kind| taken_ports.contains(&kind.port)) {
            recipe
                .warnings
                .push(format!("the service {name} of {source} is left out, because another one has its port"));
            continue;
        }
        taken_ports.extend(kind.map(|kind| kind.port));
        if let Some((outside, inside)) = server.ports.iter().find_map(|port| changed_port(port)) {
            recipe.warnings.push(format!(
                "{source} shows the service {name} on port {outside}, but in ralphd it is on {inside}; tell the tests in [env]"
            ));
        }
        match to_service(&server, kind) {
            Some(service) => drop(recipe.services.insert(host_name(name), service)),
            None => recipe
                .warnings
                .push(format!("the image of the service {name} in {source} is unknown; add it in [services]")),
        }
    }
}

fn kind_of(server: &Server) -> Option<&'static Kind> {
    let repository = server.image.split([':', '@']).next()?;
    let name = repository.rsplit('/').next().filter(|name| !TOOLS.iter().any(|tool| name.contains(tool)))?;
    KINDS.iter().find(|kind| kind.names.iter().any(|start| name.starts_with(start)))
}

/// The two ports of a mapping such as `127.0.0.1:5433:5432`, if they differ.
fn changed_port(mapping: &str) -> Option<(&str, &str)> {
    let mut ports = mapping.trim_end_matches("/tcp").rsplit(':');
    let (inside, outside) = (ports.next()?, ports.next()?);
    (inside != outside).then_some((outside, inside))
}

fn host_name(name: &str) -> String {
    let name: String =
        name.to_lowercase().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(40).collect();
    let name = name.trim_matches('-');
    if name.starts_with(|c: char| c.is_ascii_lowercase()) && name != "localhost" {
        name.to_owned()
    } else {
        format!("service-{name}")
    }
}

fn to_service(server: &Server, kind: Option<&Kind>) -> Option<Service> {
    // A tag that only CI knows becomes the newest one.
    let image = if server.image.contains('$') { server.image.split(':').next()? } else { &server.image };
    if image.is_empty() || image.contains('$') {
        return None;
    }
    let mut env: BTreeMap<String, String> = server.env.clone();
    env.retain(|name, value| crate::config::is_variable_name(name) && !value.contains('$'));
    if let Some((password, (name, value))) = kind.and_then(|kind| kind.without_password)
        && !env.keys().any(|set| set.contains(password))
    {
        env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
    let is_command_known = server.command.iter().all(|word| !word.contains('$'));
    Some(Service {
        image: image.to_owned(),
        env,
        command: if is_command_known { server.command.clone() } else { Vec::new() },
        ready: kind.map(|kind| kind.ready),
        source: server.source.clone(),
    })
}
