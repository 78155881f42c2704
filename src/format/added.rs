//! Added tokens, and the ids that they get.

use std::collections::HashMap;

use super::node::Node;
use super::tables::Names;
use crate::spec::AddedToken;
use crate::{Error, Result, Spec};

pub fn special(content: impl Into<String>, id: u32) -> AddedToken {
    AddedToken {
        content: content.into(),
        id,
        special: true,
        ..AddedToken::default()
    }
}

pub fn read(node: &Node) -> Result<AddedToken> {
    let special = node.get_or("special", false)?;
    Ok(AddedToken {
        content: node.get("content")?,
        id: node.get_or("id", 0)?,
        special,
        normalized: node.get_or("normalized", !special)?,
        lstrip: node.get_or("lstrip", false)?,
        rstrip: node.get_or("rstrip", false)?,
        single_word: node.get_or("single_word", false)?,
    })
}

/// Adds tokens as tokenizers does, whatever ids they claim: one that is known keeps its id and
/// takes the new options, and the others are numbered from `next`.
pub fn add(spec: &mut Spec, tokens: Vec<AddedToken>, mut next: u32) -> Result<()> {
    let mut names = Names::new(&spec.vocab);
    let contents = spec.added.iter().map(|token| token.content.clone());
    let mut places: HashMap<String, usize> = contents.zip(0..).collect();
    for mut token in tokens.into_iter().filter(|token| !token.content.is_empty()) {
        if let Some(&place) = places.get(&token.content) {
            let old = &mut spec.added[place];
            (token.id, token.special) = (old.id, token.special || old.special);
            *old = token;
            continue;
        }
        if let Some(id) = names.id(&token.content) {
            token.id = id;
        } else if let Some(owner) = spec.vocab.spelled(next) {
            let problem = format!(
                "{:?} would get id {next}, which {owner:?} has",
                token.content
            );
            return Err(Error::format("added_tokens", problem));
        } else {
            (token.id, next) = (next, next + 1);
        }
        places.insert(token.content.clone(), spec.added.len());
        spec.added.push(token);
    }
    Ok(())
}
