//! Files that are cut short or corrupt, from a seed. `scripts/fuzz` drives the same readers for longer.

mod readers;

use std::path::Path;
use std::sync::LazyLock;

use epdiff::bundle::Bundle;
use epdiff::snapshot::{Snapshot, wants};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use readers::{FORMAT_1, READERS, Reader, load};

static SAMPLES: LazyLock<Vec<Vec<Vec<u8>>>> = LazyLock::new(|| {
    READERS.iter().map(|reader| (reader.samples)(tempfile::tempdir().unwrap().path()).unwrap()).collect()
});

fn read(reader: &Reader, bytes: &[u8]) -> anyhow::Result<()> {
    (reader.read)(bytes, tempfile::tempdir().unwrap().path())
}

#[test]
fn every_sample_is_read() {
    for (reader, samples) in READERS.iter().zip(&*SAMPLES) {
        for sample in samples {
            read(reader, sample).unwrap_or_else(|error| panic!("{}: {error:#}", reader.name));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_corrupt_file_is_read_or_refused_in_words(kind in 0..READERS.len(), sample: Index, edits in proptest::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = sample.get(&SAMPLES[kind]).clone();
        edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        prop_assert!(read(&READERS[kind], &bytes).err().is_none_or(|error| error.to_string().contains(' ')));
    }

    /// A part of a YAML file may be a whole one, and a GGUF's sample goes on past its header.
    #[test]
    fn a_cut_model_snapshot_report_or_manifest_is_an_error(kind in proptest::sample::select(vec![1, 3]), sample: Index, at: Index) {
        let bytes = sample.get(&SAMPLES[kind]);
        // The last field of a model is an import that only the runtime misses.
        prop_assert!(read(&READERS[kind], &bytes[..at.index(bytes.len() - 32)]).is_err());
    }

    #[test]
    fn a_corrupt_snapshot_never_serves_other_numbers(at: Index, bit in 0..7u8) {
        let case = load(&Path::new(FORMAT_1).join("cases")).unwrap().cases.swap_remove(0);
        let want = &wants(&case, &case.variants[0]).unwrap()[0];
        let served = |path: &Path| Some(format!("{:?}", Snapshot::read(path).ok()?.expected(want).ok()?));
        let (mut bytes, file) = (std::fs::read(&case.snapshot).unwrap(), tempfile::NamedTempFile::new().unwrap());
        // Most of it is rows, which would crowd out the plain fields.
        let digits: Vec<usize> = (1..bytes.len()).filter(|at| bytes[at - 1] == b' ' && bytes[*at].is_ascii_digit()).collect();
        let at = if bit < 3 { *at.get(&digits) } else { at.index(bytes.len()) };
        bytes[at] ^= 1 << bit;
        std::fs::write(&file, bytes).unwrap();
        prop_assert!([None, Some(served(&case.snapshot).unwrap())].contains(&served(file.path())));
    }

    #[test]
    fn a_cut_bundle_is_an_error(at: Index) {
        let (bytes, file) = (std::fs::read(Path::new(FORMAT_1).join("kept.zip")).unwrap(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, &bytes[..at.index(bytes.len() - 22)]).unwrap();
        prop_assert!(Bundle::open(file.path()).is_err());
    }
}
