//! Chooses the servers that the tests need, from the project's CI or else from its compose file.

use std::collections::BTreeMap;

use crate::init::files::ProjectFiles;
use crate::init::recipe::{Recipe, Service};
use crate::init::sources::{Server, Sources, compose};
use crate::text;

struct Kind {
    /// The names of its images, without their owner.
    names: &'static [&'static str],
    port: u16,
    /// It goes over TCP, because a database first answers on its socket while it is still setting itself up.
    /// It names `port`.
    ready: &'static str,
    /// The image does not start without a variable whose name has the first text in it, or without the second one.
    without_password: Option<(&'static str, (&'static str, &'static str))>,
}

const KINDS: [Kind; 7] = [
    Kind {
        names: &["postgres", "postgresql", "postgis", "pgvector", "timescaledb", "timescaledb-ha"],
        port: 5432,
        ready: "pg_isready -h 127.0.0.1 -p 5432",
        without_password: Some(("_PASSWORD", ("POSTGRES_HOST_AUTH_METHOD", "trust"))),
    },
    Kind {
        names: &["mysql", "mysql-server"],
        port: 3306,
        ready: "mysqladmin ping -h 127.0.0.1 -P 3306",
        without_password: Some(("_ROOT_PASSWORD", ("MYSQL_ALLOW_EMPTY_PASSWORD", "yes"))),
    },
    Kind {
        names: &["mariadb"],
        port: 3306,
        ready: "mariadb-admin ping -h 127.0.0.1 -P 3306",
        without_password: Some(("_ROOT_PASSWORD", ("MYSQL_ALLOW_EMPTY_PASSWORD", "yes"))),
    },
    Kind {
        names: &["redis", "redis-stack", "redis-stack-server"],
        port: 6379,
        ready: "redis-cli -p 6379 ping",
        without_password: None,
    },
    Kind { names: &["valkey"], port: 6379, ready: "valkey-cli -p 6379 ping", without_password: None },
    Kind {
        names: &["mongo", "mongodb", "mongodb-community-server"],
        port: 27017,
        ready: "bash -c ': </dev/tcp/127.0.0.1/27017'",
        without_password: None,
    },
    Kind {
        names: &["rabbitmq"],
        port: 5672,
        ready: "nc -z 127.0.0.1 5672 || bash -c ': </dev/tcp/127.0.0.1/5672'",
        without_password: None,
    },
];

pub fn detect(files: &ProjectFiles, sources: &Sources, recipe: &mut Recipe) {
    let in_ci = sources.jobs.iter().filter(|job| !job.servers.is_empty());
    // Another job may test against a variant, such as a fork of the database.
    let in_ci = in_ci.min_by_key(|job| job.servers.iter().any(|server| job.source.contains(&server.name)));
    let servers = in_ci.map_or_else(|| compose_databases(files, &mut recipe.warnings), |job| job.servers.clone());
    let mut taken_ports = Vec::new();
    for server in servers {
        let kind = kind_of(&server);
        let port = port_in(&server.command).or(kind.map(|kind| kind.port));
        let mut warn =
            |text: &str| recipe.warnings.push(format!("the service {} of {} {text}", server.name, server.source));
        if port.is_some_and(|port| taken_ports.contains(&port)) {
            warn("is not included, because another service uses its port");
            continue;
        }
        let Some(service) = to_service(&server, kind) else {
            warn("is not included, because its image is unknown; add it in [services]");
            continue;
        };
        taken_ports.extend(port);
        if let Some((outside, inside)) = server.ports.iter().find_map(|port| changed_port(port)) {
            warn(&format!(
                "is on port {outside} there, but on {inside} in ralphd; set this port for the tests in [env]"
            ));
        }
        if !server.unsupported.is_empty() {
            warn(&format!("starts without {}; use its `init` commands to add data", server.unsupported.join(" and ")));
        }
        recipe.services.insert(host_name(&server.name), service);
    }
}

/// A compose file also starts web servers and tools that no test needs.
fn compose_databases(files: &ProjectFiles, warnings: &mut Vec<String>) -> Vec<Server> {
    let (databases, others): (Vec<Server>, Vec<Server>) =
        compose::read(files, warnings).into_iter().partition(|server| kind_of(server).is_some());
    if let Some(first) = others.first() {
        let names: Vec<&String> = others.iter().map(|server| &server.name).collect();
        let names = text::some_of(&names, 8);
        warnings.push(format!("{} also starts {names}; add what the tests need in [services]", first.source));
    }
    databases
}

fn kind_of(server: &Server) -> Option<&'static Kind> {
    let name = server.image.split(['@', '$']).next()?.rsplit('/').next()?.split(':').next()?;
    KINDS.iter().find(|kind| kind.names.contains(&name))
}

/// The port that a command such as `redis-server --port 6380` or `postgres -c port=5433` sets.
fn port_in(command: &[String]) -> Option<u16> {
    let words: Vec<&str> = command.iter().flat_map(|word| word.split('=')).collect();
    words.windows(2).find(|pair| ["--port", "-p", "port"].contains(&pair[0]))?[1].parse().ok()
}

/// The two ports of a mapping such as `127.0.0.1:5433:5432`, if they differ.
fn changed_port(mapping: &str) -> Option<(&str, &str)> {
    let mut ports = mapping.trim_end_matches("/tcp").rsplit(':');
    let (inside, outside) = (ports.next()?, ports.next()?);
    (inside != outside).then_some((outside, inside))
}

fn host_name(name: &str) -> String {
    let name: String = name
        .to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
        .take(40)
        .collect();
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
    // A service gets no files, so a variable such as `POSTGRES_PASSWORD_FILE` would keep it from starting.
    env.retain(|name, value| crate::config::is_variable_name(name) && !name.ends_with("_FILE") && !value.contains('$'));
    if let Some((password, (name, value))) = kind.and_then(|kind| kind.without_password)
        && !env.keys().any(|set| set.contains(password))
    {
        env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
    let is_command_known = server.command.iter().all(|word| !word.contains('$'));
    let command = if is_command_known { server.command.clone() } else { Vec::new() };
    let ready = match kind {
        Some(kind) => {
            Some(kind.ready.replace(&kind.port.to_string(), &port_in(&command).unwrap_or(kind.port).to_string()))
        }
        None => server.health_check.clone().filter(|check| !check.contains('$')),
    };
    Some(Service { image: image.to_owned(), env, command, ready, source: server.source.clone() })
}
