//! The defaults for model inputs that a folder's settings and class imply.

use crate::formats::families;
use crate::spec::{Spec, Template, TemplateSlot};

/// How a call for model inputs behaves unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputDefaults {
    /// The model takes `token_type_ids`.
    pub type_ids: bool,
    /// Padding goes before the text.
    pub pads_left: bool,
    /// Truncation cuts the start of the text.
    pub truncates_left: bool,
}

impl InputDefaults {
    /// What the settings state, or else what the class or the template implies.
    pub fn of(spec: &Spec) -> Self {
        let metadata = &spec.metadata;
        let family = families::of_spec(spec);
        let names = metadata.settings.get("model_input_names");
        let named = names.as_array().map(|names| names.iter().any(|name| name == "token_type_ids"));
        let stated_side = metadata.settings.get("padding_side");
        let stored_side = || metadata.padding.as_ref()?["direction"].as_str();
        let pads_left = match stated_side.as_str().or_else(stored_side) {
            Some(side) => side.eq_ignore_ascii_case("left"),
            None => family.is_some_and(|family| family.pads_left),
        };
        Self {
            type_ids: named
                .or(family.map(|family| family.takes_type_ids))
                .unwrap_or_else(|| marks_segments(&spec.template)),
            pads_left,
            truncates_left: metadata.settings.get("truncation_side") == "left",
        }
    }
}

/// Whether a pair is two segments of one input, as in BERT. The templates of decoder-only models
/// also give the second text type 1, but they join the texts directly or repeat the frame of a
/// single text.
fn marks_segments(template: &Template) -> bool {
    let pair = &template.pair;
    let is_text = |slot: &TemplateSlot| slot.id().is_none();
    pair.iter().any(|slot| matches!(slot, TemplateSlot::Text { type_id: 1.., .. }))
        && !pair.windows(2).any(|slots| slots.iter().all(is_text))
        && pair.len() != 2 * template.single.len()
}
