//! Joins the reports of shards and machines into one, and says what is missing from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Report, sections};

pub fn merge(files: &[PathBuf]) -> Result<Report> {
    let mut merged = Report::default();
    // The shards of one run have the same machine label, providers and selection of trials.
    let mut runs = BTreeMap::<_, BTreeSet<usize>>::new();
    let (mut ran_in, mut systems) = (HashMap::new(), BTreeSet::new());
    for place in files {
        let part = Report::read(place)?;
        merged.gaps.extend(sections::gaps(&part).iter().map(|gap| format!("{}: {gap}", place.display())));
        if let Some(shard) = part.shard.filter(|_| !part.roster.providers.is_empty()) {
            let providers = BTreeSet::from_iter(
                part.roster.providers.iter().map(|info| (info.machine.clone(), info.label.clone())),
            );
            runs.entry((providers, shard.count, part.roster.selection.clone())).or_default().insert(shard.index);
        }
        for trial in &part.trials {
            if let Some(other) = ran_in.insert((trial.name.clone(), trial.machine.clone()), place) {
                let (name, places) = (&trial.name, [other.display(), place.display()]);
                bail!(
                    "{name} is in both {} and {}; give runs on different machines different --machine labels, and name a merge beside its parts by its file",
                    places[0],
                    places[1]
                );
            }
        }
        let (roster, own) = (&mut merged.roster, part.roster);
        roster.add_cases(&own);
        merged.notes.extend(part.notes);
        for info in own.providers {
            match roster.providers.iter().find(|other| (&other.label, &other.machine) == (&info.label, &info.machine)) {
                Some(other) => ensure!(
                    other.version == info.version,
                    "{} on {} is {} in one report and {} in another",
                    info.label,
                    info.machine,
                    other.version,
                    info.version
                ),
                None => roster.providers.push(info),
            }
        }
        roster
            .unavailable
            .extend(Vec::from_iter(own.unavailable.into_iter().filter(|absent| !roster.unavailable.contains(absent))));
        roster.planned += own.planned;
        systems.insert(part.system);
        merged.trials.extend(part.trials);
    }
    for ((providers, count, _), present) in runs {
        let run = Vec::from_iter(providers.iter().map(|(machine, label)| format!("{label} on {machine}"))).join(", ");
        let absent = (1..=count).filter(|index| !present.contains(index)).take(100);
        merged.gaps.extend(absent.map(|index| format!("shard {index}/{count} of {run} is missing")));
    }
    merged.trials.sort_by(|a, b| (&a.machine, a.place).cmp(&(&b.machine, b.place)));
    Ok(Report { complete: merged.gaps.is_empty(), system: Vec::from_iter(systems).join(", "), ..merged })
}

/// The reports at or below `places`, but for those that are `taken`. An earlier merge in `output` is passed over,
/// unless there is nothing else.
pub fn find(places: &[PathBuf], output: &Path, taken: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_output = |file: &Path| file.with_file_name("").canonicalize().ok() == output.canonicalize().ok();
    let taken = taken.iter().map(|file| file.canonicalize()).collect::<Result<BTreeSet<_>, _>>()?;
    let mut found = indexmap::IndexMap::new();
    for place in places {
        ensure!(place.exists(), "there is no report in {}", place.display());
        let mut below = if place.is_file() { vec![place.clone()] } else { crate::files::walk(place, |_| true)? };
        below.retain(|path| path == place || path.ends_with("report.json"));
        ensure!(!below.is_empty(), "there is no report in {}", place.display());
        below.retain(|path| !path.canonicalize().is_ok_and(|path| taken.contains(&path)));
        ensure!(!below.is_empty(), "{} would be compared with itself", place.display());
        if below != [place.join("report.json")] {
            below.retain(|path| path == place || !is_output(path));
        }
        ensure!(!below.is_empty(), "there is no report in {}", place.display());
        for path in below {
            found.insert(path.canonicalize()?, path);
        }
    }
    Ok(found.into_values().collect())
}
