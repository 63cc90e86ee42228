//! The reference of the config keys is generated from the config's schema.

use std::fmt::Write;

use crate::support::*;

const MARKER: &str = "<!-- The rest is generated from src/config/ by tests/it/config_reference.rs. -->\n";

struct Schema(Value);

impl Schema {
    /// The definition behind a reference, or behind the choice between a reference and null.
    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        let reference = node["$ref"].as_str().or(node["anyOf"][0]["$ref"].as_str());
        reference.map_or(node, |reference| self.0.pointer(&reference[1..]).unwrap())
    }

    /// The heading and the definition of `key`, if it is a table with keys of its own.
    fn table<'a>(&'a self, key: &str, node: &'a Value) -> Option<(String, &'a Value)> {
        let shapes = [
            (format!("[{key}]"), node),
            (format!("[{key}.NAME]"), &node["additionalProperties"]),
            (format!("[[{key}]]"), &node["items"]),
        ];
        let mut references = shapes.into_iter().filter(|(_, node)| !std::ptr::eq(*node, self.resolve(node)));
        let (heading, table) = references.find(|(_, node)| self.resolve(node)["properties"].is_object())?;
        Some((heading, self.resolve(table)))
    }

    fn row(&self, key: &str, node: &Value) -> String {
        let mut meaning = description(node).unwrap_or_else(|| panic!("`{key}` needs a doc comment"));
        let values = [node, &node["items"]].into_iter().find_map(|node| self.resolve(node)["enum"].as_array());
        if let Some(values) = values {
            let values: Vec<_> = values.iter().map(|value| format!("`{value}`")).collect();
            write!(meaning, " Values: {}.", values.join(", ")).unwrap();
        }
        let default = toml::Value::try_from(&node["default"]).map(|value| format!("`{value}`")).unwrap_or_default();
        format!("| `{key}` | {default} | {meaning} |\n")
    }

    /// The keys of `table`, and then a section for each table in it.
    fn sections(&self, table: &Value, prefix: &str) -> String {
        let mut rows = "| Key | Default | Meaning |\n|---|---|---|\n".to_owned();
        let mut sections = String::new();
        for (name, node) in table["properties"].as_object().unwrap() {
            let key = format!("{prefix}{name}");
            let Some((heading, inner)) = self.table(&key, node) else {
                rows += &self.row(&key, node);
                continue;
            };
            let about = description(node).or_else(|| description(inner)).unwrap();
            let keys = self.sections(inner, &format!("{}.", heading.trim_matches(['[', ']'])));
            write!(sections, "\n## `{heading}`\n\n{about}\n\n{keys}").unwrap();
        }
        rows + &sections
    }
}

fn description(node: &Value) -> Option<String> {
    Some(node["description"].as_str()?.replace('\n', " "))
}

#[test]
fn the_reference_is_current() {
    let schema = Schema(Project::new().run(&["schema", "config"]).exits(0).json());
    let keys = schema.sections(&schema.0, "");
    assert_mentions(
        &keys,
        &["| `workers` | `2` |", "`services.NAME.image`", "`agent.fallback.tool`", "`github.label`"],
    );
    let (introduction, _) = include_str!("../../docs/reference/config.md").split_once(MARKER).unwrap();
    assert_generated("docs/reference/config.md", &format!("{introduction}{MARKER}\n## Top level\n\n{keys}"));
}
