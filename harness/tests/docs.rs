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

#[test]
fn each_module_imports_only_from_those_above_it_in_the_page() {
    let page = include_str!("../../docs/architecture.md").split("##").next().unwrap();
    let cells = page.lines().filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
    let layers: Vec<Vec<&str>> =
        cells.map(|cell| cell.split(['`', ',', ' ']).filter(|name| !name.is_empty()).collect()).collect();
    let layer = |module: &str| layers.iter().position(|names| names.contains(&module));
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("harness/src");
    for path in epdiff::files::walk(&root, |name| !["lib.rs", "main.rs"].contains(&name)).unwrap() {
        let name = epdiff::files::name_below(&root, &path);
        let own = layer(name.split(['/', '.']).next().unwrap()).unwrap_or_else(|| panic!("the page lacks {name}"));
        for rest in std::fs::read_to_string(&path).unwrap().split("crate::").skip(1) {
            let ends = |c: char| if rest.starts_with('{') { c == '}' } else { !c.is_alphabetic() };
            let mut modules = rest.split(ends).next().unwrap().split(|c: char| !c.is_alphabetic());
            assert!(modules.all(|module| layer(module) <= Some(own)), "{name} imports crate::{rest:.20}");
        }
    }
}
