//! Seeded properties of the parts that need no runtime.

use approx::assert_relative_eq;
use epdiff::case::{Catalog, Request, seeded_prompt};
use epdiff::digest::{Packed, Sketch, TOP, Top, spread};
use epdiff::model::Tokenizer;
use epdiff::model::fixture::{self, Exact, Quantized};
use epdiff::terms::{Family, Random, Settings, ZeroPoints, expression};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn row(seed: u64, length: usize) -> Vec<f32> {
    let mut random = Random::new(seed, "row");
    (0..length).map(|_| random.between(-1.0, 1.0)).collect()
}

/// An expression with its value, or `None` where it divides by zero or overflows.
fn expressions() -> impl Strategy<Value = (String, Option<i64>)> {
    let leaf = prop_oneof![
        (0..5000i64).prop_map(|number| (number.to_string(), Some(number))),
        Just(("context".into(), Some(4096)))
    ];
    leaf.prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), 0..4usize, inner).prop_map(|((left, a), sign, (right, b))| {
            let apply = [i64::checked_add, i64::checked_sub, i64::checked_mul, i64::checked_div_euclid][sign];
            (format!("({left} {} {right})", ["+", "-", "*", "/"][sign]), a.zip(b).and_then(|(a, b)| apply(a, b)))
        })
    })
}

fn load(case: &str) -> anyhow::Result<Catalog> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("t.yaml"), case)?;
    Catalog::load(&Request { paths: vec![folder.path().into()], ..Request::default() }, &["cpu"])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_expression_has_its_arithmetic_value((text, value) in expressions()) {
        prop_assert_eq!(expression::evaluate(&text, &mut |_| Ok(4096)).ok(), value);
    }

    #[test]
    fn a_matrix_is_its_product_less_exclude_plus_include(lengths in proptest::collection::btree_set(1..100usize, 1..6), decodes in 1..4usize) {
        let (lengths, decodes): (Vec<_>, Vec<_>) = (lengths.into_iter().collect(), (0..=decodes).collect());
        let case = format!("model: {{fixture: llama}}\nmatrix: {{prompt_length: {lengths:?}, decode: {decodes:?}}}\nexclude: {{decode: 0}}\ninclude: [{{prompt_length: 100}}]");
        let labels: Vec<String> = load(&case).unwrap().cases[0].variants.iter().map(|variant| variant.label.clone()).collect();
        let product = lengths.iter().flat_map(|length| decodes[1..].iter().map(move |decode| format!("prompt_length={length},decode={decode}")));
        prop_assert_eq!(labels, product.chain(["prompt_length=100,decode=4".into()]).collect::<Vec<_>>());
    }

    #[test]
    fn a_mangled_case_loads_or_says_where_it_is_wrong(at: Index, cut in 0..6usize, insert in "[-:,\\[\\]{}#&*!|>'\"é \n0-9a-z]{0,3}") {
        let mut case = include_str!("../../cases/half-context.yaml").to_owned();
        let start = at.index(case.len() - cut);
        case.replace_range(start..start + cut, &insert);
        if let Err(error) = load(&case) {
            prop_assert!(error.to_string().contains("t.yaml:"), "{}", error);
        }
    }

    #[test]
    fn seeded_prompts_are_prefixes_of_one_stream(seed in 0..1000usize, length in 1..200usize) {
        prop_assert!(seeded_prompt(seed, 300, 200).starts_with(&seeded_prompt(seed, 300, length)));
    }

    #[test]
    fn weights_are_exact_in_f16_and_codes_unpack(seed: u64, bits in select(vec![2, 4, 8]), block_size in select(vec![16, 32, 128]), packed: bool, group_index: bool) {
        let zero_points = if packed { ZeroPoints::Packed } else { ZeroPoints::None };
        let matrix = Quantized::generate(&mut Random::new(seed, ""), [3, 256], 0.05, &Settings { bits, block_size, zero_points, group_index, ..Settings::default() });
        prop_assert_eq!(matrix.dense(), (0..3 * 256).map(|index| matrix.weight(index / 256, index % 256)).collect::<Vec<_>>());
        prop_assert!(matrix.dense().iter().all(|weight| half::f16::from_f32(*weight).to_f32() == *weight));
        prop_assert_eq!(&Quantized::pack((0..3 * 256).map(|index| matrix.code(index / 256, index % 256)), bits), &matrix.codes);
    }

    #[test]
    fn quantising_moves_a_weight_by_at_most_a_step(seed: u64, columns in 1..100usize, block_size in select(vec![16, 32])) {
        let weights = row(seed, 3 * columns);
        let matrix = Quantized::from_weights([3, columns], &weights, block_size);
        for (index, (rounded, weight)) in matrix.dense().iter().zip(weights).enumerate() {
            let step = matrix.scales[index / columns * matrix.blocks() + index % columns / block_size].abs();
            prop_assert!((rounded - weight).abs() <= 1.01 * step);
        }
    }

    #[test]
    fn a_sketch_estimates_the_rms_difference(seed: u64, length in 200..3000usize) {
        let (first, noise) = (row(seed, length), row(!seed, length));
        let second: Vec<f32> = first.iter().zip(&noise).map(|(value, noise)| value + 1e-3 * noise).collect();
        let squares: f32 = (0..64).map(|position| Sketch::of(&first, position).distance(&Sketch::of(&second, position)).powi(2)).sum();
        assert_relative_eq!((squares / 64.0).sqrt(), 1e-3 * spread(&noise), max_relative = 0.12);
    }

    #[test]
    fn a_sketch_feels_every_single_value(seed: u64, length in 1..2000usize, at: Index, position in 0..5000usize) {
        let first = row(seed, length);
        let mut second = first.clone();
        second[at.index(length)] += 1.0;
        assert_relative_eq!(Sketch::of(&first, position).distance(&Sketch::of(&second, position)), (length as f32).sqrt().recip(), max_relative = 1e-3);
        second[at.index(length)] = f32::NEG_INFINITY;
        prop_assert!(!Sketch::of(&second, position).is_finite());
    }

    #[test]
    fn a_sketch_feels_a_rotation(seed: u64, by in select(vec![1, 12, 16, 48, 384])) {
        let first = row(seed, 1536);
        let mut second = first.clone();
        second.rotate_left(by);
        prop_assert!(Sketch::of(&first, 3).distance(&Sketch::of(&second, 3)) > 0.2);
    }

    #[test]
    fn the_top_is_the_start_of_a_stable_sort(logits in proptest::collection::vec(-20..20i8, TOP..200)) {
        let mut tokens: Vec<u32> = (0..logits.len() as u32).collect();
        tokens.sort_by_key(|token| -logits[*token as usize]);
        prop_assert_eq!(&Top::of(&logits.iter().copied().map(f32::from).collect::<Vec<_>>()).tokens[..], &tokens[..TOP]);
    }

    #[test]
    fn packed_values_return_unless_a_character_changes(values in proptest::collection::vec(any::<u32>(), 1..20), at: Index) {
        let mut text = serde_json::to_string(&Packed(values.clone())).unwrap();
        prop_assert_eq!(serde_json::from_str::<Packed<u32>>(&text).unwrap().0, values);
        let at = 1 + at.index(text.len() - 2);
        text.replace_range(at..=at, if &text[at..=at] == "A" { "B" } else { "A" });
        prop_assert!(serde_json::from_str::<Packed<u32>>(&text).is_err());
    }

    #[test]
    fn a_fixtures_text_is_what_its_tokenizer_decodes(tokens in proptest::collection::vec(0..1200u32, 0..20)) {
        let tokenizer = Tokenizer::from_json(&fixture::tokenizer_json(1200).to_string()).unwrap();
        prop_assert_eq!(fixture::text_of(&tokens), tokenizer.decode(&tokens).unwrap());
    }

    #[test]
    fn the_fixtures_tokenizer_returns_any_text(text in "\\PC{0,40}") {
        let tokenizer = Tokenizer::from_json(&fixture::tokenizer_json(1000).to_string()).unwrap();
        prop_assert_eq!(tokenizer.decode(&tokenizer.encode(&text).unwrap()).unwrap(), text);
    }

    #[test]
    fn the_f64_pass_is_the_same_in_two_parts(cut in 1..12usize, window in proptest::option::of(1..8usize)) {
        let settings = Settings { hidden_size: 32, ffn_size: 32, head_size: 16, vocab_size: 260, sliding_window: window, ..Settings::default() };
        let (mut exact, tokens) = (Exact::new(Family::Llama, &settings), seeded_prompt(0, 260, 12));
        let [_, whole] = exact.forward(&tokens);
        exact.reset();
        exact.forward(&tokens[..cut]);
        let [_, rest] = exact.forward(&tokens[cut..]);
        assert_relative_eq!(&whole.as_slice().unwrap()[cut * 260..], rest.as_slice().unwrap(), epsilon = 1e-12);
    }
}
