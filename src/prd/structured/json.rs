//! JSON as people write it: with comments, trailing commas and either kind of quotes.

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};

use super::tree::{MapEntry, Node, NodeKind, too_deep, too_many_values};
use crate::prd::error::Diagnostic;
use crate::prd::{MAX_DEPTH, MAX_VALUES, source};

const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: true,
    allow_single_quoted_strings: true,
    // What looks like a missing comma is often a stray quote. Accepting it would silently split a sentence.
    allow_missing_commas: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: true,
    allow_bare_decimal_point_numbers: true,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: true,
};

pub fn parse(text: &str) -> Result<Node, Diagnostic> {
    check_value_count(text)?;
    parse_value(text, 0)
}

/// Parses JSON Lines, as a list of the lines' values.
pub fn parse_lines(text: &str) -> Result<Node, Diagnostic> {
    check_value_count(text)?;
    let values = source::lines(text).map(|(start, line)| parse_value(line, start));
    let mut values: Vec<Node> = values.collect::<Result<_, _>>()?;
    values.retain(|value| !value.is_blank());
    Ok(Node::new(0..text.len(), NodeKind::List(values)))
}

/// `start` is the offset of `text` in the file.
fn parse_value(text: &str, start: usize) -> Result<Node, Diagnostic> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &OPTIONS).map_err(|error| {
        let offset = error.range().start;
        let hint = match text.get(offset..).and_then(|rest| rest.chars().next()) {
            Some('“' | '”' | '‘' | '’') => "use straight quotes",
            Some('T' | 'F' | 'N') => "write true, false and null in lower case, and text in quotes",
            _ => "fix the syntax there",
        };
        match error.kind() {
            ParseErrorKind::NestingDepthExceeded => too_deep(start + offset),
            kind => Diagnostic::at(start + offset, format!("invalid JSON: {kind}"), hint),
        }
    })?;
    parsed.value.map_or(Ok(Node::new(start..start, NodeKind::Null)), |value| convert(value, start, 0))
}

/// Checks the limit on values before a tree is built. Bad syntax is left for the parser to explain.
fn check_value_count(text: &str) -> Result<(), Diagnostic> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut values = 0;
    while let Ok(Some(token)) = scanner.scan() {
        if matches!(token, Token::Comma | Token::CloseBrace | Token::CloseBracket) {
            values += 1;
        }
        if values > MAX_VALUES {
            return Err(too_many_values(scanner.token_start()));
        }
    }
    Ok(())
}

fn convert(value: ast::Value<'_>, start: usize, depth: usize) -> Result<Node, Diagnostic> {
    let span = start + value.start()..start + value.end();
    if depth > MAX_DEPTH {
        return Err(too_deep(span.start));
    }
    let kind = match value {
        ast::Value::NullKeyword(_) => NodeKind::Null,
        ast::Value::BooleanLit(flag) => NodeKind::Literal(flag.value.to_string()),
        ast::Value::NumberLit(number) => NodeKind::Literal(number.value.to_owned()),
        ast::Value::StringLit(text) => NodeKind::Text(text.value.into_owned()),
        ast::Value::Array(list) => NodeKind::List(
            list.elements.into_iter().map(|item| convert(item, start, depth + 1)).collect::<Result<_, _>>()?,
        ),
        ast::Value::Object(object) => {
            let entries = object.properties.into_iter().map(|property| {
                let key_span = start + property.name.start()..start + property.name.end();
                Ok(MapEntry::new(property.name.into_string(), key_span, convert(property.value, start, depth + 1)?))
            });
            NodeKind::Map { entries: entries.collect::<Result<_, Diagnostic>>()?, braces: true }
        }
    };
    Ok(Node::new(span, kind))
}
