//! Accepts settings as people type them: `Workers = "4"`, `fixAttempts`, or one command where a list belongs.
//!
//! The JSON schema says what each key expects, so a new setting needs no code here.

use std::sync::LazyLock;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Config;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
});

/// Rewrites the keys and values that have one clear meaning. The rest is left for the strict parser to refuse.
pub fn document<'a>(root: &mut DeTable<'a>, source: &'a str) {
    normalize_table(root, &[&SCHEMA], source);
}

/// The tables at the top of the file that have the setting `key`. The top itself has the empty name.
pub fn tables_with(key: &str) -> Vec<&'static str> {
    let has_key = |table: &Value| {
        let mut names = alternatives(table).into_iter().filter_map(|schema| schema["properties"].as_object()).flatten();
        names.any(|(name, _)| fold(name) == fold(key))
    };
    let tables = SCHEMA["properties"].as_object().into_iter().flatten().map(|(name, table)| (name.as_str(), table));
    [("", &*SCHEMA)].into_iter().chain(tables).filter(|(_, table)| has_key(table)).map(|(name, _)| name).collect()
}

/// `word` without its letter case and separators.
pub fn fold(word: &str) -> String {
    word.trim().replace(['_', '-'], "").to_lowercase()
}

/// The alternatives of a schema at every depth, followed by the schema itself.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let direct = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    direct.flat_map(alternatives).chain([schema]).collect()
}

fn normalize_table<'a>(table: &mut DeTable<'a>, schemas: &[&Value], source: &'a str) {
    let folded_keys: Vec<String> = table.keys().map(|key| fold(key.get_ref())).collect();
    for (mut key, mut value) in std::mem::take(table) {
        let folded = fold(key.get_ref());
        let mut properties = schemas.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
        if let Some((name, schema)) = properties.find(|(name, _)| fold(name) == folded) {
            // If a key is there in two spellings, both stay as written, so that the parser refuses the wrong one.
            let is_unique = folded_keys.iter().filter(|other| **other == folded).count() == 1;
            if is_unique {
                *key.get_mut() = name.clone().into();
            }
            normalize_value(&mut value, schema, source);
        } else if schemas.iter().any(|schema| has_type(&schema["additionalProperties"], "string")) {
            quote_scalar(&mut value, source);
        } else if let Some(schema) = schemas.iter().find_map(|schema| schema.get("additionalProperties")) {
            normalize_value(&mut value, schema, source);
        }
        table.insert(key, value);
    }
}

fn normalize_value<'a>(value: &mut Spanned<DeValue<'a>>, schema: &Value, source: &'a str) {
    let schemas = alternatives(schema);
    if schema["x-number-is-text"] == true {
        quote_scalar(value, source);
    }
    let item_schema = schemas.iter().find_map(|schema| schema.get("items"));
    let written = source.get(value.span()).unwrap_or_default().trim_matches(['"', '\'']).trim();
    // A string with spaces may be one argument or several, so it is one item only if it is a shell command.
    let is_one_item = !written.is_empty() && (!written.contains(' ') || holds_shell_commands(schema));
    match (value.get_mut(), item_schema) {
        (DeValue::Array(list), Some(item_schema)) => {
            for item in list.iter_mut() {
                normalize_value(item, item_schema, source);
            }
        }
        (DeValue::String(_), Some(item_schema)) if is_one_item => {
            normalize_value(value, item_schema, source);
            let list = [value.clone()].into_iter().collect();
            *value.get_mut() = DeValue::Array(list);
        }
        (DeValue::Table(table), _) => normalize_table(table, &schemas, source),
        (other, _) => {
            if let Some(converted) = convert_scalar(other, written, &schemas) {
                *other = converted;
            }
        }
    }
}

/// Turns a number or a boolean into the text that was written, as in `PORT = 3000`.
fn quote_scalar<'a>(value: &mut Spanned<DeValue<'a>>, source: &'a str) {
    if matches!(value.get_ref(), DeValue::Integer(_) | DeValue::Float(_) | DeValue::Boolean(_))
        && let Some(written) = source.get(value.span())
    {
        *value.get_mut() = DeValue::String(written.into());
    }
}

/// `value` as the type that the schemas expect, if it can be read as that type.
fn convert_scalar<'a>(value: &DeValue, written: &'a str, schemas: &[&Value]) -> Option<DeValue<'a>> {
    let expects = |type_name: &str| schemas.iter().any(|schema| has_type(schema, type_name));
    match value {
        DeValue::String(_) | DeValue::Integer(_) if expects("boolean") => boolean(written),
        DeValue::String(_) if expects("string") => enum_variant(written, schemas),
        DeValue::String(_) if expects("number") => number(written),
        DeValue::String(_) | DeValue::Float(_) if expects("integer") => {
            number(written.strip_suffix(".0").unwrap_or(written))
        }
        _ => None,
    }
}

fn has_type(schema: &Value, type_name: &str) -> bool {
    let types = &schema["type"];
    types == type_name || types.as_array().is_some_and(|types| types.iter().any(|name| name == type_name))
}

fn holds_shell_commands(list_schema: &Value) -> bool {
    list_schema["x-shell"] == true
}

fn boolean(written: &str) -> Option<DeValue<'_>> {
    match fold(written).as_str() {
        // Folding removes the sign of `-1`.
        "true" | "yes" | "on" | "1" if !written.starts_with('-') => Some(DeValue::Boolean(true)),
        "false" | "no" | "off" | "0" => Some(DeValue::Boolean(false)),
        _ => None,
    }
}

fn enum_variant<'a>(written: &str, schemas: &[&Value]) -> Option<DeValue<'a>> {
    let listed = schemas.iter().filter_map(|schema| schema["enum"].as_array()).flatten();
    let constants = schemas.iter().map(|schema| &schema["const"]);
    let variant = listed.chain(constants).filter_map(Value::as_str).find(|variant| fold(variant) == fold(written))?;
    Some(DeValue::String(variant.to_owned().into()))
}

fn number(written: &str) -> Option<DeValue<'_>> {
    DeValue::parse(written).ok().map(Spanned::into_inner).filter(|value| value.is_integer() || value.is_float())
}
