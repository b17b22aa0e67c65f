//! libFuzzer's way into the readers, for `scripts/fuzz`.
#![no_main]

mod readers;

use std::sync::LazyLock;

use readers::{READERS, Reader};

/// Choosing it also puts its samples into the corpus.
static READER: LazyLock<&Reader> = LazyLock::new(|| {
    let name = std::env::var("READER").unwrap();
    let reader = READERS.iter().find(|reader| reader.name == name).expect("READER names a reader");
    for (index, sample) in (reader.samples)(tempfile::tempdir().unwrap().path()).unwrap().iter().enumerate() {
        epdiff::files::write(format!("corpus/sample-{index}").as_ref(), sample).unwrap();
    }
    reader
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&READER), |bytes: &[u8]| {
    let _ = (READER.read)(bytes, tempfile::tempdir().unwrap().path());
});
