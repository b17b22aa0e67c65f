//! Makes a failing point as small and as plain as it can be while it keeps its failure.

use std::sync::Arc;

use anyhow::Result;

use super::search::Search;
use crate::diagnose::point::{Change, Point, set, unset};
use crate::model::Model;
use crate::terms::{Setting, Settings};

/// Settings that are made smaller, and never simply taken back to their defaults.
pub const SIZES: [&str; 10] = [
    "layers",
    "decode",
    "hidden_size",
    "ffn_size",
    "heads",
    "kv_heads",
    "head_size",
    "vocab_size",
    "context",
    "prompt_length",
];
/// Settings that are halved, and the least that each can be.
pub const HALVED: [(&str, usize); 6] = [
    ("block_size", 16),
    ("sliding_window", 2),
    ("prefill_chunk", 2),
    ("batch_tokens", 32),
    ("micro_batch_tokens", 32),
    ("sequences", 2),
];
/// Widths to try, smallest first. Kernels are not written for less.
const WIDTHS: [usize; 4] = [32, 64, 128, 256];
const SMALLEST_VOCABULARY: usize = 264;
const SHORTEST_CONTEXT: usize = 64;

pub fn shrink(search: &mut Search, point: Point) -> Result<Point> {
    if point.model.test_data().is_some() {
        return Ok(plainest(search, point));
    }
    let point = search.keep_failing(point, &[unset("tokens")]);
    let point = with_generated_weights(search, point)?;
    let point = fewest_steps_and_layers(search, point)?;
    let point = shortest_prompt(search, point)?;
    let point = plainest(search, point);
    let point = halved(search, point)?;
    let point = smallest_shapes(search, point)?;
    // A smaller window, batch or context moves the length at which it fails.
    let shorter = point.with(&set("prompt_length", point.settings()?.prompt_length - 1));
    if search.fails(&shorter) { shortest_prompt(search, shorter) } else { Ok(point) }
}

/// They are the user's own, and must not reach a bundle.
pub fn without_unfed_tokens(point: Point) -> Result<Point> {
    let Some(tokens) = point.entries.get("tokens") else { return Ok(point) };
    let fed = Vec::from_iter(tokens.split(' ').take(point.settings()?.prompt_length));
    Ok(point.with(&set("tokens", fed.join(" "))))
}

fn with_generated_weights(search: &mut Search, point: Point) -> Result<Point> {
    let variant = point.variant()?;
    let Some((family, settings)) = point.model.lookalike(&variant.settings) else { return Ok(point) };
    let mut like =
        Point::new(Arc::new(Model::fixture(family)), &settings, &variant.options_for(&search.provider.info.name));
    if let Some(tokens) = point.entries.get("tokens") {
        like = like.with(&[set("tokens", tokens), set("prompt_length", settings.prompt_length)].concat());
    }
    Ok(if search.fails(&like) { search.keep_failing(like, &[unset("tokens")]) } else { point })
}

fn fewest_steps_and_layers(search: &mut Search, mut point: Point) -> Result<Point> {
    for (layers, decode) in [(1, 0), (2, 1), (4, 2), (8, 3)] {
        let s = point.settings()?;
        let can_drop = !point.has_own_weights() || point.model.can_drop_layers();
        let changes = [
            (can_drop && layers < s.layers).then(|| set("layers", layers)),
            (decode < s.decode).then(|| set("decode", decode)),
        ];
        point = search.keep_failing(point, &Vec::from_iter(changes.into_iter().flatten()));
        // The steps may only have led to the length that fails.
        if decode == 0 && point.settings()?.decode > 0 {
            point = search.keep_failing(point, &[[set("decode", 0), set("prompt_length", s.total_length())].concat()]);
        }
    }
    Ok(point)
}

/// A fault may come and go with the length, so short lengths are tried first: the small ones, and both sides of
/// each power of two. Only the gap below the first of those that fails is halved.
fn shortest_prompt(search: &mut Search, point: Point) -> Result<Point> {
    let at = |length: usize| point.with(&set("prompt_length", length));
    let (mut clear, mut failing) = (0, point.settings()?.prompt_length);
    let ladder = [1, 2].into_iter().chain((2..).flat_map(|power| (1 << power) - 1..=(1 << power) + 1));
    for length in ladder {
        if length >= failing || search.fails(&at(length)) {
            failing = failing.min(length);
            break;
        }
        clear = length;
    }
    while failing - clear > 1 {
        let middle = clear.midpoint(failing);
        *if search.fails(&at(middle)) { &mut failing } else { &mut clear } = middle;
    }
    Ok(at(failing))
}

/// Twice over, since one setting may have been needed only for another.
fn plainest(search: &mut Search, point: Point) -> Point {
    (0..2).fold(point, |point, _| {
        let keys = point.entries.keys().filter(|key| !SIZES.contains(&key.as_str()) && *key != "timeout");
        let changes: Vec<Change> = keys.map(|key| unset(key)).collect();
        search.keep_failing(point, &changes)
    })
}

fn halved(search: &mut Search, mut point: Point) -> Result<Point> {
    for (name, least) in HALVED {
        while let Some(half) = count(&point, name).map(|value| value / 2).filter(|half| *half >= least) {
            let smaller = point.with(&set(name, half));
            if !search.fails(&smaller) {
                break;
            }
            point = smaller;
        }
    }
    Ok(point)
}

/// The value of a number that the point sets.
pub fn count(point: &Point, name: &str) -> Option<usize> {
    point.entries.get(name)?.parse().ok()
}

fn smallest_shapes(search: &mut Search, mut point: Point) -> Result<Point> {
    if point.has_own_weights() {
        return Ok(point);
    }
    let s = point.settings()?;
    let context = (s.capacity() + 1).next_power_of_two().max(SHORTEST_CONTEXT);
    let mut pending = vec![("vocab_size", SMALLEST_VOCABULARY), ("context", context)];
    // Rows of less than a block would trade this fault for one in partial blocks.
    let least = count(&point, "block_size").filter(|block| s.hidden_size % block == 0).unwrap_or(0);
    for (step, width) in WIDTHS.into_iter().enumerate().filter(|(_, width)| *width >= least.min(WIDTHS[3])) {
        let s = point.settings()?;
        pending.extend(["head_size", "ffn_size", "hidden_size"].map(|name| (name, width.max(least))));
        let smaller =
            pending.drain(..).filter(|(name, size)| is_below(*size, name, &s)).map(|(name, size)| set(name, size));
        let heads = if least > 0 { (least / s.head_size.min(width)).max(1) } else { 1 << step };
        let fewer_heads = (heads < s.heads).then(|| [set("heads", heads), set("kv_heads", 1)].concat());
        point = search.keep_failing(point, &Vec::from_iter(fewer_heads.into_iter().chain(smaller)));
    }
    Ok(point)
}

fn is_below(size: usize, name: &str, settings: &Settings) -> bool {
    Setting::named(name).is_ok_and(|setting| Some(size as u64) < setting.get(settings).as_u64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_past_the_shortest_prompt_are_dropped() {
        let model = Arc::new(Model::fixture(crate::terms::Family::Llama));
        let point = Point::new(model.clone(), &model.defaults(), &[]);
        let point = point.with(&[set("tokens", "5 6 7 8"), set("prompt_length", 2)].concat());
        assert_eq!(without_unfed_tokens(point).unwrap().entries["tokens"], "5 6");
    }
}
