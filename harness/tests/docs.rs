//! The manual against the code.

use epdiff::terms::{Scope, Setting, Settings, Shape, spell};

fn row(setting: &Setting) -> String {
    let (least, most) = (*setting.range.start(), *setting.range.end());
    let values = match setting.shape {
        Shape::Count if most == u64::MAX => "a whole number".into(),
        Shape::Count => format!("{least} to {most}"),
        Shape::Seconds => "seconds".into(),
        Shape::Flag => "true, false".into(),
        Shape::Text => "text".into(),
        Shape::Choice(names) => names.join(", "),
    };
    format!("| `{}` | {values} | {} | {} |\n", setting.name, spell(&setting.get(&Settings::default())), setting.meaning)
}

#[test]
fn the_page_of_settings_lists_each_as_the_code_declares_it() {
    let page = include_str!("../../docs/settings.md").replace("\r\n", "\n");
    for scope in [Scope::Any, Scope::Fixture, Scope::Llama] {
        let table: String = Setting::ALL.iter().filter(|setting| setting.scope == scope).map(row).collect();
        assert!(page.contains(&format!("|---|\n{table}")), "docs/settings.md should have these rows:\n{table}");
    }
}
