//! Case files: what is said of mistakes, and files as people really save them.

use crate::support::Project;

fn complaint(files: &[(&str, &str)]) -> String {
    let project = Project::new();
    for (path, content) in files {
        project.write(path, content);
    }
    project.epdiff(&["run", "-p", "cpu"]).exits(2).stderr
}

macro_rules! mistakes {
    ($($name:ident: $case:expr;)+) => {$(
        #[test]
        fn $name() {
            insta::assert_snapshot!(complaint(&[("cases/t.yaml", &$case)]));
        }
    )+};
}

mistakes! {
    every_mistake_is_shown: "model: {fixture: lama}\ndecod: 4\nmatrix:\n  block_sise: [32]\n  precision: [f32, fp16]\n";
    a_name_in_an_expression: "model: {fixture: llama}\nmatrix:\n  prompt_length:\n    - 8\n    - contxt/2 + 1\n";
    a_prompt_past_the_context: "# é\nmodel: {fixture: llama}\nprompt_length: context + 1\n";
    a_block_size_that_does_not_exist: "model: {fixture: llama}\nmatrix:\n  block_size: [32, 48]\n";
    a_fixed_combination_that_does_not_exist: "model: {fixture: llama}\nlogits: none\n";
    a_list_outside_the_matrix: "model: {fixture: llama}\nblock_size: [32, 64]\n";
    a_provider_option: "model: {fixture: llama}\nprovider_options:\n  DML: {disable_metacommand: true}\n";
    a_circle_of_expressions: "model: {fixture: llama}\nprompt_length: decode\ndecode: prompt_length\n";
    a_repeated_key: "model: {fixture: llama}\ndecode: 1\ndecode: 2\n";
    bad_yaml: "model: {fixture: llama\ndecode: 1\n";
    no_model: "";
    a_missing_model: "model:\n  path: nowhere\n";
    too_many_variants: format!("model: {{fixture: llama}}\nmatrix:\n  seed: &n {:?}\n  prompt_seed: *n\n  decode: *n\n  threads: *n\n", (1..20).collect::<Vec<_>>());
}

#[test]
fn a_known_mismatch_must_bound_its_error() {
    let known =
        "- reason: wrong\n  provider: cpu\n  kind: mismatch\n- {reason: wrong, provider: webgpo, kind: crash}\n";
    insta::assert_snapshot!(complaint(&[("cases/t.yaml", "model: {fixture: llama}"), ("cases/known/k.yaml", known)]));
}

#[test]
fn input_past_a_limit_is_refused() {
    let bomb = format!("x-a: &a [{}]\nx-b: [{}]", "1,".repeat(100_000), "*a,".repeat(100_000));
    for (case, limit) in [(bomb, "16 MiB"), ("[".repeat(900_000), "1000 brackets"), ("#".repeat(2 << 20), "1 MiB")] {
        assert!(complaint(&[("cases/t.yaml", &case)]).contains(limit));
    }
    assert!(
        complaint(&[("cases/t.yaml", "model: {fixture: llama}\nhidden_size: 32768\nlayers: 256")])
            .contains("the limit is")
    );
}

#[test]
fn a_long_value_is_not_copied_into_every_variant_of_a_large_matrix() {
    let seeds: Vec<usize> = (0..1000).collect();
    let case = format!("model: {{fixture: llama}}\nprompt: {}\nmatrix: {{seed: {seeds:?}}}", "a".repeat(500_000));
    assert!(complaint(&[("cases/t.yaml", &case)]).contains("use `prompt_file`"));
}

#[test]
fn two_cases_cannot_share_a_name() {
    let case = "model: {fixture: llama}";
    assert!(complaint(&[("cases/a/t.yaml", case), ("cases/b/t.yml", case)]).contains("two cases are called `t`"));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_trials() {
    let clean = "model:\n  fixture: llama\nlayers: 1\nprompt: |\n  café\n  au lait\nmatrix:\n  block_size: [32, 64]\n";
    let project = Project::recorded(clean);
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let merged = "x-a: &a {layers: '1'}\nx-b: &b {<<: *a, model: {fixture: LLaMA}}\n<<: *b\nprompt_file: texts\\my prompt.txt\nmatrix: {block_size: ['32', 2*32]}";
    project.write("cases/texts/my prompt.txt", utf16("\u{feff}café\r\nau lait\r\n"));
    project.write("snapshots/t.json", project.read("snapshots/t.json").replace('\n', "\r\n"));
    for saved in [clean.into(), utf16(&windows), windows.into_bytes(), merged.into()] {
        let outcomes = project.write("cases/t.yaml", saved).run(&["-p", "cpu"]).exits(0).outcomes();
        assert_eq!(outcomes, ["t::block_size=32::cpu pass", "t::block_size=64::cpu pass"]);
    }
}

#[test]
fn swept_prompts_are_never_joined_into_one() {
    for (tokens, prompts) in [("[5, 6, 7, 8]", 1), ("[[5, 6], [7, 8]]", 2), (r#"["5 6", "7 8"]"#, 2)] {
        let project = Project::recorded(&format!("model: {{fixture: llama}}\nlayers: 1\nmatrix: {{tokens: {tokens}}}"));
        assert_eq!(project.run(&["-p", "cpu"]).exits(0).outcomes().len(), prompts, "{tokens}");
    }
}
