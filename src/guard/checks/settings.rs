//! Reads a config file of any common format as a flat list, so that its order and its layout do not count.

use serde_json::Value;

use crate::guard::change::lines;

/// One value, or one item of a list.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Setting {
    pub keys: Vec<String>,
    pub value: String,
}

/// A file that has no such format, or that cannot be read in it, gives a setting for each line.
pub fn read(file_name: &str, text: &str) -> Vec<Setting> {
    let document: Option<Value> = match file_name.rsplit('.').next().unwrap_or_default() {
        "toml" => toml::from_str(text).ok(),
        "json" | "jsonc" | "eslintrc" | "nycrc" => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok(),
        "yml" | "yaml" => serde_saphyr::from_str(text).ok(),
        "ini" | "cfg" | "flake8" | "coveragerc" | "pylintrc" | "properties" => return read_ini(text),
        "xml" => return read_xml(text),
        _ => None,
    };
    let mut settings = Vec::new();
    match document {
        Some(document) => flatten(&document, &mut Vec::new(), &mut settings),
        None => settings = read_code(text),
    }
    settings
}

fn flatten(value: &Value, keys: &mut Vec<String>, settings: &mut Vec<Setting>) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                keys.push(key.clone());
                flatten(value, keys, settings);
                keys.pop();
            }
        }
        Value::Array(items) => items.iter().for_each(|item| flatten(item, keys, settings)),
        Value::String(text) => settings.push(Setting { keys: keys.clone(), value: text.clone() }),
        Value::Null => {}
        other => settings.push(Setting { keys: keys.clone(), value: other.to_string() }),
    }
}

fn read_ini(text: &str) -> Vec<Setting> {
    let (mut section, mut key) = ("", "");
    let mut settings = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let mut values = line;
        if let Some(name) = line.strip_prefix('[') {
            section = name.trim_end().trim_end_matches(']');
            continue;
        } else if let Some(assignment) = line.split_once('=').filter(|_| !line.starts_with([' ', '\t'])) {
            (key, values) = assignment;
        }
        let values =
            values.split(" #").next().unwrap_or_default().split(',').map(str::trim).filter(|value| !value.is_empty());
        settings.extend(
            values.map(|value| Setting {
                keys: vec![section.to_owned(), key.trim().to_owned()],
                value: value.to_owned(),
            }),
        );
    }
    settings
}

/// The text of each element, under the names of the elements around it. A Maven plugin goes by its `artifactId`.
fn read_xml(text: &str) -> Vec<Setting> {
    let Ok(document) = roxmltree::Document::parse(text) else { return read_code(text) };
    let name = |element: roxmltree::Node<'_, '_>| {
        let id = element
            .children()
            .find(|child| child.has_tag_name("artifactId"))
            .filter(|_| element.has_tag_name("plugin"));
        id.and_then(|id| id.text()).unwrap_or(element.tag_name().name()).to_owned()
    };
    let mut settings = Vec::new();
    for element in document.descendants().filter(roxmltree::Node::is_element) {
        let mut keys: Vec<String> =
            element.ancestors().take(20).filter(roxmltree::Node::is_element).map(name).collect();
        keys.reverse();
        let attributes = element.attributes().map(|attribute| format!("{}={}", attribute.name(), attribute.value()));
        let text = element.text().map(str::trim).filter(|text| !text.is_empty()).map(String::from);
        settings.extend(attributes.chain(text).map(|value| Setting { keys: keys.clone(), value }));
    }
    settings
}

/// Each line that says something, under the first words of the less indented lines above it.
fn read_code(text: &str) -> Vec<Setting> {
    let mut outer: Vec<(usize, String)> = Vec::new();
    let mut settings = Vec::new();
    let indents: Vec<usize> = text.lines().map(|line| line.len() - line.trim_start().len()).collect();
    for line in lines(text).filter(|line| {
        !line.text.starts_with(['#', '*']) && !line.text.starts_with("//") && !line.text.starts_with("/*")
    }) {
        let indent = indents[line.number - 1];
        outer.retain(|(outer_indent, _)| *outer_indent < indent);
        let code = line.text.replace(['"', '\'', '`'], "");
        let code = code.trim_matches([',', ';', '{', '}', '[', ']', ')', ' ']);
        let (key, value) = code.split_once([':', '=']).unwrap_or(("", code));
        let keys = outer.iter().map(|(_, key)| key.as_str()).chain([key.trim()]).filter(|key| !key.is_empty());
        let keys: Vec<String> = keys.map(String::from).collect();
        let values = value
            .split(',')
            .map(|value| value.trim_matches(['{', '}', '[', ']', ' ']))
            .filter(|value| !value.is_empty() && *value != "end");
        settings.extend(values.map(|value| Setting { keys: keys.clone(), value: value.to_owned() }));
        outer.push((indent, if key.is_empty() { code } else { key }.trim().to_owned()));
    }
    settings
}
