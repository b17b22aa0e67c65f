//! The work that epdiff adds to a runtime's own: `cargo bench`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use epdiff::case::{Catalog, Request};
use epdiff::digest::{Sketch, Top};
use epdiff::model::fixture;
use epdiff::snapshot::Snapshot;
use epdiff::terms::{Family, Random};

fn digests(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("digest");
    for vocabulary in [1000, 151_936] {
        let mut random = Random::new(0, "row");
        let row: Vec<f32> = (0..vocabulary).map(|_| random.between(-10.0, 10.0)).collect();
        group.throughput(Throughput::Bytes(size_of_val(&row[..]) as u64));
        group.bench_function(format!("sketch/{vocabulary}"), |bencher| bencher.iter(|| Sketch::of(black_box(&row), 7)));
        group.bench_function(format!("top/{vocabulary}"), |bencher| bencher.iter(|| Top::of(black_box(&row))));
    }
}

fn set_up(criterion: &mut Criterion) {
    let settings = fixture::defaults(Family::Llama);
    criterion.bench_function("build the llama fixture", |bencher| {
        bencher.iter(|| fixture::build(Family::Llama, black_box(&settings)))
    });
    let providers = epdiff::run::provider_names();
    criterion.bench_function("load the catalog", |bencher| {
        bencher.iter(|| Catalog::load(&Request::default(), &providers).unwrap())
    });
    let path = "snapshots/half-context.json".as_ref();
    criterion.bench_function("read a snapshot of 4096 rows", |bencher| bencher.iter(|| Snapshot::read(path).unwrap()));
}

criterion_group!(benches, digests, set_up);
criterion_main!(benches);
