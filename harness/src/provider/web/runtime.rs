//! onnxruntime-web inside a worker: proving which build runs on which device, and creating sessions.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Web;
use super::locate::Files;
use super::page::Page;
use super::protocol::{Command, Options};
use super::session::WebSession;
use crate::model::onnx::{self, Element, Tensor};
use crate::provider::Job;
use crate::provider::adapter::{Launch, Runtime, Started};
use crate::provider::decode::Decoder;
use crate::provider::feed::{Feeder, Session};
use crate::provider::onnx_rules::{check_release, session_entries};
use crate::provider::workshop::Workshop;
use crate::terms::{self, Device, Failure, FailureKind, Optimization, Settings};

const PROBE: &str = "probe.onnx";

struct WebRuntime {
    web: &'static Web,
    files: Files,
    scratch: PathBuf,
    device: Device,
    page: Option<Rc<RefCell<Page>>>,
}

struct Probed {
    page: Rc<RefCell<Page>>,
    version: String,
    device: Device,
}

pub fn start(web: &'static Web, launch: &Launch, scratch: &Path) -> Result<Started> {
    let files = Files::of(launch)?;
    let Probed { page, version, device } = probe(web, &files, None, scratch)?;
    let libraries = [&files.bundle, &files.loader, &files.wasm].map(|file| (file.clone(), version.clone())).into();
    let runtime = WebRuntime { web, files, scratch: scratch.into(), device: device.clone(), page: Some(page) };
    Ok(Started { version, device, devices: 1, libraries, runtime: Box::new(runtime) })
}

/// Opens a page and runs one product in it, which must be computed by this very build and provider.
fn probe(web: &'static Web, files: &Files, threads: Option<usize>, scratch: &Path) -> Result<Probed> {
    let (page, versions) = Page::load(web.api, files, threads, scratch)?;
    check_release(&versions.runtime)?;
    let (page, graph) = (Rc::new(RefCell::new(page)), scratch.join(PROBE));
    onnx::write(onnx::smallest_model(), &graph)?;
    let mut session = WebSession::open(web, page.clone(), &graph, &BTreeSet::new(), Options::default())?;
    session.run(&[("x", Tensor::floats(Element::F32, &[4, 4], &[1.0; 16]))], &[], &["y"], &mut |_, _| Ok(()))?;
    ensure!(page.borrow().has_loaded(&files.wasm), "{} did not load {}", web.bundle, files.wasm.display());
    ensure!(!session.placement()?.fell_back(), "{} did not run a product on {}", web.bundle, web.ort_name);

    let mut device: Device = page.borrow_mut().ask(&Command::Settle)?;
    device.driver = Some([versions.browser].into_iter().chain(device.driver).collect::<Vec<_>>().join(", "));
    Ok(Probed { page, version: versions.runtime, device })
}

impl WebRuntime {
    fn page(&mut self, threads: Option<usize>) -> Result<Rc<RefCell<Page>>> {
        // A page that does not serve is dropped first, so that two browsers never run.
        let page = match self.page.take().filter(|page| page.borrow().serves(threads)) {
            Some(page) => page,
            None => {
                let Probed { page, device, .. } = probe(self.web, &self.files, threads, &self.scratch)?;
                let message = format!("the browser now computes on {}, not on {}", device.name, self.device.name);
                ensure!(device == self.device, Failure::new(FailureKind::Fallback, message));
                page
            }
        };
        Ok(self.page.insert(page).clone())
    }
}

impl Runtime for WebRuntime {
    fn open(&mut self, job: &Job, workshop: &mut Workshop) -> Result<Box<dyn Decoder>> {
        let layout = workshop.onnx(job)?;
        let page = self.page(job.settings.threads)?;
        let resident = layout.cache.iter().map(|tensor| tensor.present.clone()).collect();
        let options = Options { resident, ..options(&job.settings, &job.options) };
        let session = WebSession::open(self.web, page, &layout.graph, &layout.data_files, options)?;
        Ok(Box::new(Feeder::new(session, layout)))
    }

    fn try_options(&mut self, given: &terms::Options, _: &mut Workshop) -> Result<()> {
        let (page, options) = (self.page(None)?, options(&Settings::default(), given));
        WebSession::open(self.web, page, &self.scratch.join(PROBE), &BTreeSet::new(), options).map(drop)
    }
}

pub fn options(s: &Settings, given: &terms::Options) -> Options {
    let level = match s.optimization {
        Optimization::None => "disabled",
        Optimization::Basic => "basic",
        Optimization::Extended => "extended",
        Optimization::All => "all",
    };
    let entries = serde_json::Value::from_iter(session_entries(s, given));
    Options {
        session: json!({"graphOptimizationLevel": level, "enableMemPattern": s.memory_pattern, "extra": entries}),
        provider: given.provider.iter().cloned().collect(),
        resident: Vec::new(),
    }
}
