//! Drives a model as an application does: a generator, a prompt, and then one generated token at a time.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Target;
use super::api::{Api, Generator, Owned};
use super::config::{self, Special};
use crate::files::{self, MIB};
use crate::model::Layout;
use crate::provider::decode::{Decoder, Sink};
use crate::provider::feed::Rows;
use crate::provider::protocol::Unprepared;
use crate::provider::workshop::Workshop;
use crate::provider::{Job, profile};
use crate::terms::{Placement, Settings};

/// A loaded build of GenAI, and the device that it runs on.
#[derive(Clone, Copy)]
pub struct Stack {
    pub api: &'static Api,
    pub(super) target: Target,
}

/// Fields drop in this order.
pub struct GenAiDecoder {
    generator: Option<Generator>,
    model: Option<(Owned, Special)>,
    stack: Stack,
    layout: Layout,
    /// Holds the profile and nothing else.
    profiles: PathBuf,
    placement: Option<Placement>,
    settings: Settings,
    /// Tokens of the longest prompt that are still to be fed.
    prompt_left: usize,
}

impl GenAiDecoder {
    pub fn new(stack: Stack, job: &Job, workshop: &mut Workshop) -> Result<Self> {
        let layout = workshop.make(|folder| job.recipe.write_whole(folder))?;
        let profiles = layout.graph.with_file_name("epdiff-profile");
        std::fs::create_dir(&profiles).context(Unprepared)?;
        let (generator, model, placement, settings, prompt_left) = Default::default();
        let mut decoder = Self { generator, model, stack, layout, profiles, placement, settings, prompt_left };
        decoder.load(job)?;
        Ok(decoder)
    }

    fn load(&mut self, job: &Job) -> Result<&Owned> {
        let special = Special::for_job(job, &self.layout).context(Unprepared)?;
        self.generator = None;
        let loaded = match self.model.take().filter(|(_, loaded)| *loaded == special) {
            Some(loaded) => loaded,
            None => {
                let profile = self.placement.is_none().then(|| self.profiles.join("run"));
                config::write(self.stack.target, job, &self.layout, special, profile.as_deref()).context(Unprepared)?;
                (self.stack.api.model(&self.layout.graph.with_file_name(""))?, special)
            }
        };
        Ok(&self.model.insert(loaded).0)
    }
}

impl Decoder for GenAiDecoder {
    fn begin(&mut self, job: &Job) -> Result<()> {
        let (s, api) = (&job.settings, self.stack.api);
        let (slots, shared) = config::cache(self.stack.target.native, &self.layout, s);
        self.generator = Some(api.generator(self.load(job)?, job.sequences.len(), slots, shared)?);
        self.settings = s.clone();
        self.prompt_left = job.sequences.iter().map(|sequence| sequence.prompt.len()).max().unwrap_or(0);
        Ok(())
    }

    fn step(&mut self, tokens: &[&[u32]], sink: &mut Sink) -> Result<()> {
        let (generator, (_, special)) = self.generator.as_mut().zip(self.model.as_ref()).context("no job has begun")?;
        let width = tokens.iter().map(|tokens| tokens.len()).max().unwrap_or(0);
        let pad =
            |tokens: &&[u32]| Vec::from_iter(tokens.iter().copied().chain(std::iter::repeat(special.pad)).take(width));
        let padded: Vec<u32> = tokens.iter().flat_map(pad).collect();
        if self.prompt_left == 0 {
            generator.generate(&padded, self.settings.vocab_size)?;
        } else {
            generator.append(&padded)?;
            self.prompt_left -= width;
        }
        let spans: Vec<_> = tokens.iter().map(|tokens| 0..tokens.len()).collect();
        let rows = Rows { layout: &self.layout, settings: &self.settings, spans: &spans };
        rows.outputs().into_iter().try_for_each(|name| generator.output(name, |tensor| rows.read(name, tensor, sink)))
    }

    /// GenAI writes its profile only when the model goes, so the first job ends it, and later ones load it unprofiled.
    fn placement(&mut self) -> Result<Placement> {
        if self.placement.is_none() {
            (self.generator, self.model) = (None, None);
            let file = files::walk(&self.profiles, |_| true)?.pop().context("GenAI wrote no profile")?;
            let (events, provider) = (files::read_text(&file, 1024 * MIB)?, self.stack.target.native.full_name());
            self.placement = Some(profile::placement(&events, &provider, &self.layout.operators)?);
        }
        Ok(self.placement.clone().unwrap_or_default())
    }
}
