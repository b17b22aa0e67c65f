//! A small set of points in which every two values meet, if any allowed point has them both.
//! Snapshots are recorded for the points chosen here, so the choice must not change.

use std::collections::BTreeSet;

use crate::terms::Random;

/// Allowed points that are weighed against each other for each new point.
const CANDIDATES: usize = 24;
/// Tries after which a pair is taken to be impossible.
const TRIES: usize = 600;

/// An axis and the index of one of its values.
type Choice = (usize, usize);

pub fn cover(sizes: &[usize], is_allowed: impl Fn(&[usize]) -> bool) -> Vec<Vec<usize>> {
    let choices: Vec<Choice> =
        sizes.iter().enumerate().flat_map(|(axis, size)| (0..*size).map(move |value| (axis, value))).collect();
    // A value is paired with itself too, so that a lone axis is covered.
    let mut uncovered: BTreeSet<[Choice; 2]> = pairs(&choices).filter(|[a, b]| a.0 != b.0 || a == b).collect();
    let pairs_in = |point: &[usize]| pairs(&point.iter().copied().enumerate().collect::<Vec<_>>()).collect::<Vec<_>>();
    let (mut random, mut points) = (Random::new(0, "pairwise"), Vec::new());
    while let Some(pair) = uncovered.pop_first() {
        let guess = |_| {
            let mut point: Vec<usize> = sizes.iter().map(|size| random.below(*size)).collect();
            pair.iter().for_each(|(axis, value)| point[*axis] = *value);
            point
        };
        let candidates = (0..TRIES).map(guess).filter(|point| is_allowed(point)).take(CANDIDATES);
        if let Some(best) =
            candidates.max_by_key(|point| pairs_in(point).iter().filter(|pair| uncovered.contains(*pair)).count())
        {
            pairs_in(&best).iter().for_each(|pair| _ = uncovered.remove(pair));
            points.push(best);
        }
    }
    if sizes.is_empty() {
        points.push(Vec::new());
    }
    points.sort();
    points
}

fn pairs(choices: &[Choice]) -> impl Iterator<Item = [Choice; 2]> + '_ {
    choices.iter().enumerate().flat_map(|(index, first)| choices[index..].iter().map(|second| [*first, *second]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn every_allowed_pair_meets(sizes in proptest::collection::vec(2..5usize, 3..7)) {
            let points = cover(&sizes, |point| point[..2] != [0, 0]);
            prop_assert!(points.iter().all(|point| point[..2] != [0, 0]));
            for (a, b) in (0..sizes.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
                let met: BTreeSet<_> = points.iter().map(|point| (point[a], point[b])).collect();
                prop_assert_eq!(met.len(), sizes[a] * sizes[b] - usize::from((a, b) == (0, 1)));
            }
        }
    }

    #[test]
    fn the_sample_is_far_smaller_than_the_product() {
        assert!(cover(&[3; 8], |_| true).len() < 25);
    }
}
