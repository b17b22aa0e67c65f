//! A prompt as the user's turn in a model's own chat template.

use std::path::Path;

use anyhow::{Context, Result};
use minijinja::{Environment, Error, ErrorKind};
use serde_json::{Value, json};

use crate::files::{self, MIB};

/// A template is a stranger's program, so it may not run for ever.
const FUEL: u64 = 10_000_000;

pub fn as_user_turn(folder: &Path, prompt: &str) -> Result<String> {
    let (config, own_file) = (folder.join("tokenizer_config.json"), folder.join("chat_template.jinja"));
    let config: Value = if config.exists() { files::read_json(&config, 64 * MIB)? } else { json!({}) };
    let listed = &config["chat_template"];
    let named_default =
        listed.as_array().and_then(|templates| templates.iter().find(|template| template["name"] == "default"));
    let template = match own_file.exists() {
        true => files::read_text(&own_file, MIB)?.replace("\r\n", "\n"),
        false => named_default
            .map_or(listed, |default| &default["template"])
            .as_str()
            .context("the model has no chat template")?
            .into(),
    };
    let mut jinja = Environment::new();
    jinja.set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_fuel(Some(FUEL));
    jinja.add_function("raise_exception", |message: String| {
        Err::<String, _>(Error::new(ErrorKind::InvalidOperation, message))
    });
    // Today's date would make every snapshot stale tomorrow.
    jinja.add_function("strftime_now", |_: String| "1 Jan 2025");
    let token =
        |name: &str| config[name].get("content").unwrap_or(&config[name]).as_str().unwrap_or_default().to_owned();
    let messages = vec![minijinja::context! { role => "user", content => prompt }];
    let context = minijinja::context! { messages, add_generation_prompt => true, bos_token => token("bos_token"), eos_token => token("eos_token") };
    jinja.render_str(&template, context).context("the model's chat template fails")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_rendered_as_transformers_renders_it() {
        let folder = tempfile::tempdir().unwrap();
        let template = "{{ bos_token }}{% for m in messages %}\n  {% if m.role == 'user' %}\n<u>{{ m['content'].strip() }}\n{% endif %}\n{% endfor %}{% if add_generation_prompt %}<a>{% endif %}";
        let config = json!({"bos_token": {"content": "<s>"}, "chat_template": template});
        files::write_json(&folder.path().join("tokenizer_config.json"), &config).unwrap();
        assert_eq!(as_user_turn(folder.path(), " a < b ").unwrap(), "<s><u>a < b\n<a>");
    }
}
