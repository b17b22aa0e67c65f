//! A page that runs a bundle's node in onnxruntime-web.

use anyhow::Result;
use serde_json::json;

use super::Web;
use super::runtime::options;
use crate::files;
use crate::provider::stand_alone::{Instructions, ONNX_RUNTIME, Reproduction};
use crate::terms::is_release;

pub fn write(web: &Web, reproduction: &Reproduction) -> Result<Instructions> {
    let options = options(&reproduction.job.settings, &reproduction.job.options);
    let about = json!({"bundle": web.bundle, "api": web.api, "session": options.session, "options": options.provider});
    reproduction.describe_node(about)?;
    files::write(&reproduction.folder.join("repro.html"), include_str!("repro.html"))?;
    let version = Some(&*reproduction.provider.version).filter(|version| is_release(version)).unwrap_or("latest");
    Ok(Instructions {
        tracker: ONNX_RUNTIME,
        commands: vec![
            format!("npm install --prefix . onnxruntime-web@{version}"),
            "python -m http.server --bind 127.0.0.1   # then open http://127.0.0.1:8000/repro.html".into(),
        ],
        control: "`repro.html?wasm` runs the same node on the CPU kernels.",
    })
}
