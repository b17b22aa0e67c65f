//! The binary embeds the catalog, so a new case or snapshot must rebuild it.

fn main() {
    println!("cargo::rerun-if-changed=cases");
    println!("cargo::rerun-if-changed=snapshots");
}
