//! What GenAI would reject or ignore in a genai_config.json.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::config::GENAI;
use super::genai_options::{OPTIMIZATION_LEVELS, SESSION_OPTIONS, members, providers, session_options};
use crate::files::{self, MIB};
use crate::terms::*;

/// GenAI reads these itself and registers DirectML by a call that takes no options.
const READ_FOR_DML: [&str; 3] = ["luid", "device_index", "enable_graph_capture"];
const PROVIDERS: [&str; 10] =
    ["cpu", "cuda", "dml", "webgpu", "openvino", "qnn", "vitisai", "ryzenai", "nvtensorrtrtx", "amdgpu"];

/// What is wrong with the folder's genai_config.json, a sentence for each. `model` is how the user named it.
pub fn lint(folder: &Path, model: &str) -> Result<Vec<String>> {
    let path = folder.join(GENAI);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let (config, mut findings): (Value, _) = (files::read_json(&path, 16 * MIB)?, Vec::new());
    if encoding_rs::Encoding::for_bom(&std::fs::read(&path)?).is_some() {
        findings.push("GenAI rejects a byte-order mark; save the file as plain UTF-8".into());
    }
    let [context, longest] = ["/model/context_length", "/search/max_length"].map(|at| config.pointer(at)?.as_u64());
    if longest > context {
        findings.push("GenAI rejects a `search.max_length` above `model.context_length`".into());
    }
    findings.extend(members(session_options(&config)).filter_map(|(key, value)| lint_session_option(key, value)));
    for (provider, options) in providers(&config) {
        if !PROVIDERS.contains(&&*provider) && OptionKey::listed().all(|option| option.provider() != provider) {
            findings.push(unknown("provider", &provider, PROVIDERS));
        }
        findings.extend(members(options).filter_map(|(key, value)| lint_option(&provider, key, value, model)));
    }
    for place in ["", "/model", "/model/decoder", SESSION_OPTIONS, "/search"] {
        for (key, value) in config.pointer(place).into_iter().flat_map(members) {
            if let Some(option) = OptionKey::listed()
                .find(|option| option.key == *key && ![SESSION, "xnnpack"].contains(&option.provider()))
            {
                let (provider, instead) = (option.provider(), instead(&option, value, model));
                findings.push(format!("`{key}` is an option of {provider}, and never reaches it from there{instead}"));
            }
        }
    }
    Ok(findings)
}

fn lint_session_option(key: &str, value: &Value) -> Option<String> {
    let (is_right, wanted) = match key {
        "custom_ops_library" => {
            return Some("`custom_ops_library` has GenAI load native code; epdiff does not load it".into());
        }
        "provider_options" => (value.is_array(), "a list"),
        "intra_op_num_threads" | "inter_op_num_threads" | "log_severity_level" | "log_verbosity_level" => {
            (value.is_number(), "a number")
        }
        "enable_cpu_mem_arena" | "enable_mem_pattern" => (value.is_boolean(), "true or false"),
        "graph_optimization_level" => {
            (OPTIMIZATION_LEVELS.iter().any(|(_, name)| value == name), "a level such as \"ORT_ENABLE_ALL\"")
        }
        _ => (value.is_string(), "a string"),
    };
    (!is_right).then(|| format!("GenAI rejects the session option `{key}` unless it is {wanted}"))
}

fn lint_option(provider: &str, key: &str, value: &Value, model: &str) -> Option<String> {
    if key == "device_filtering_options" && value.is_object() {
        return None;
    }
    let option = OptionKey::new(provider, key).ok();
    let instead = option.as_ref().map(|option| instead(option, value, model)).unwrap_or_default();
    let is_dropped = provider == "dml" && !READ_FOR_DML.contains(&key);
    let dropped = format!("since for DirectML it reads at most {}", READ_FOR_DML.join(", "));
    let kind = if value.is_boolean() { "the boolean" } else { "the value" };
    let problem = match (value.as_str(), &option) {
        (None, _) if is_dropped => format!("GenAI rejects {kind} {value}, and ignores the string, {dropped}{instead}"),
        (None, _) => format!("GenAI rejects {kind} {value}, since it takes only strings{instead}"),
        (Some(_), _) if is_dropped => format!("GenAI ignores the string, {dropped}, and rejects a boolean{instead}"),
        (Some(_), Some(option)) if option.may_name_a_file() => "it names a file, so epdiff does not apply it".into(),
        (Some(text), Some(option)) => match option.spell(text) {
            Ok(spelled) if spelled == text => return None,
            Ok(spelled) => format!("{provider} rejects \"{text}\"; write \"{spelled}\""),
            Err(cause) => cause,
        },
        (Some(_), None) if provider == "dml" => return None,
        (Some(_), None) => "epdiff does not know this option, and so does not apply it".into(),
    };
    Some(format!("`{provider}.{key}`: {problem}"))
}

/// The command that does get the option to its provider.
fn instead(option: &OptionKey, value: &Value, model: &str) -> String {
    if option.may_name_a_file() || option.spell(&spell(value)).is_err() {
        return String::new();
    }
    let assignment = format!("{option}={}", spell(&option.value(&spell(value))));
    let command = command_line(["epdiff", "check", model, "-p", option.provider(), "--option", &assignment]);
    format!(". To run the model with it: {command}")
}
