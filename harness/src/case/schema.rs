//! A JSON Schema of case files, for editors. It follows from the tables that the parser reads.

use serde_json::{Map, Value, json};

use crate::terms::{Condition, Family, OptionKey, SESSION, Setting, Settings, Shape};

fn of_setting(setting: &Setting) -> Value {
    let mut schema = match setting.shape {
        // Text is an expression, or `none`.
        Shape::Count => {
            json!({"type": ["integer", "string"], "minimum": setting.range.start(), "maximum": setting.range.end()})
        }
        Shape::Seconds => json!({"type": ["number", "string"]}),
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Text if setting.name == "tokens" => json!({"type": ["array", "string", "integer"]}),
        Shape::Text => json!({"type": "string"}),
        Shape::Choice(names) => {
            json!({"enum": Value::from_iter(names.iter().copied().chain(setting.optional.then_some("none")))})
        }
    };
    schema["description"] = setting.meaning.into();
    schema["default"] = setting.get(&Settings::default());
    schema
}

fn one_or_many(item: Value) -> Value {
    json!({"anyOf": [item, {"type": "array", "items": item}]})
}

/// An object with only these keys, and those that match `patterns`.
fn closed(properties: Map<String, Value>, patterns: &[&str]) -> Value {
    let patterns = Value::from_iter(patterns.iter().map(|pattern| (*pattern, true)));
    json!({"type": "object", "properties": properties, "patternProperties": patterns, "additionalProperties": false})
}

pub fn schema() -> Value {
    const OPTION: &str = r"^[A-Za-z-]+\..";
    const MERGE: &str = "^<<$";
    let named = |name: &str| json!({"$ref": format!("#/definitions/{name}")});
    let options_of = |provider: &str| {
        let own = OptionKey::listed().filter(|option| option.provider() == provider);
        closed(
            own.map(|option| {
                (option.key.clone(), if option.is_flag() { json!({"type": "boolean"}) } else { json!({}) })
            })
            .collect(),
            &[r"^\+"],
        )
    };
    let providers = OptionKey::listed().map(|option| option.provider()).map(|name| (name, options_of(name)));
    let swept = || Setting::names().map(|name| (name.to_owned(), one_or_many(named(name))));
    let sweep = Map::from_iter([
        ("exclude".into(), one_or_many(named("condition"))),
        ("include".into(), one_or_many(closed(swept().collect(), &[OPTION, MERGE]))),
        ("sample".into(), json!({"enum": ["all", "pairwise"]})),
    ]);
    let model = [
        ("fixture", json!({"enum": Family::NAMES})),
        ("path", json!({"type": "string"})),
        ("hub", json!({"type": "string"})),
    ];
    let mut model = closed(model.into_iter().map(|(key, schema)| (key.into(), schema)).collect(), &[]);
    (model["minProperties"], model["maxProperties"]) = (1.into(), 1.into());
    let keys = [
        ("description", json!({"type": "string"})),
        ("model", model),
        ("providers", one_or_many(json!({"type": "string"}))),
        ("provider_options", json!({"type": "object", "properties": Value::from_iter(providers)})),
        ("session_options", options_of(SESSION)),
        ("matrix", closed(swept().chain(sweep.clone()).collect(), &[OPTION, MERGE])),
        ("slow_on_software", json!({"anyOf": [{"type": "boolean"}, one_or_many(named("condition"))]})),
    ];
    let keys = keys.into_iter().map(|(key, schema)| (key.into(), schema)).chain(sweep);
    let mut schema = closed(
        keys.chain(Setting::names().map(|name| (name.into(), named(name)))).collect(),
        &[OPTION, MERGE, r"^(x-|\.)"],
    );
    let condition = closed(Condition::names().map(|name| (name.into(), json!({}))).collect(), &[MERGE]);
    let definitions = Setting::ALL.iter().map(|setting| (setting.name, of_setting(setting)));
    schema["definitions"] = definitions.chain([("condition", condition)]).collect();
    (schema["$schema"], schema["title"]) = ("http://json-schema.org/draft-07/schema#".into(), "An epdiff case".into());
    schema["required"] = json!(["model"]);
    schema
}

#[cfg(test)]
mod tests {
    #[test]
    fn has_every_key_that_the_parser_takes() {
        let schema = super::schema();
        assert!(crate::case::file::KEYS.iter().all(|key| schema["properties"].get(key).is_some()));
    }
}
