//! The notation in which the table writes templates.

use super::ClassOptions;
use crate::spec::{Spec, TemplateSlot};
use crate::{Error, Result};

/// Gives `spec` its layouts for a text and for a pair, such as `cls $A sep $B:1 sep:1`.
///
/// An item is a text (`$A`, `$B`), a role, or an added token as it is written. `bos?` is there only
/// if `add_bos_token` is on. A type id follows a colon, and is 0 by default.
pub fn set_template(spec: &mut Spec, class: &ClassOptions, layouts: [&str; 2]) -> Result<()> {
    let slots = |layout: &str| -> Result<Vec<_>> {
        layout.split(' ').filter_map(|item| slot(spec, class, item).transpose()).collect()
    };
    let [single, pair] = layouts.map(slots);
    spec.template.single = single?;
    spec.template.pair = pair?;
    Ok(())
}

fn slot(spec: &Spec, class: &ClassOptions, item: &str) -> Result<Option<TemplateSlot>> {
    let typed = item.rsplit_once(':').and_then(|(name, id)| Some((name, id.parse().ok()?)));
    let (name, type_id) = typed.unwrap_or((item, 0));
    let name = match (name, name.strip_suffix('?')) {
        ("$A", _) => return Ok(Some(TemplateSlot::Text { index: 0, type_id })),
        ("$B", _) => return Ok(Some(TemplateSlot::Text { index: 1, type_id })),
        (_, Some(role)) => {
            let key = format!("add_{role}_token");
            let node = class.at(&key);
            if !node.read::<Option<bool>>()?.unwrap_or(class.flag(&key)?) {
                return Ok(None);
            }
            if !spec.metadata.roles.contains_key(role) {
                return Err(node.error(format!("there is no {role}_token")));
            }
            role
        }
        _ => name,
    };
    let added = || spec.added.iter().find(|token| token.content == name).map(|token| token.id);
    match spec.metadata.roles.get(name).copied().or_else(added) {
        Some(id) => Ok(Some(TemplateSlot::Token { id, type_id })),
        None => {
            let problem =
                format!("its class puts the {name} token around texts, but there is none");
            Err(Error::format("special tokens", problem))
        }
    }
}
