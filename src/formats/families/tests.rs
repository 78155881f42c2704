//! Rules that every row of the table keeps.

use super::*;

#[test]
fn the_manual_lists_every_class_with_its_file() {
    let manual = include_str!("../../../docs/loading.md");
    for family in all() {
        for class in family.classes.split_whitespace() {
            let names = [format!("`{class}`"), format!("`{class}Tokenizer`")];
            let is_its_row = |line: &str| {
                line.starts_with('|')
                    && names.iter().any(|name| line.contains(name))
                    && line.contains(family.files[0])
            };
            // Llama 3's rank file is listed under the generic class, which its folders name.
            let is_llama3 = class == "Llama" && family.format == Format::Ranks;
            assert!(is_llama3 || manual.lines().any(is_its_row), "{class}");
        }
    }
}

#[test]
fn no_row_hides_another() {
    let mut seen = Vec::new();
    for family in all() {
        for model_type in family.model_types.split_whitespace() {
            assert!(!seen.contains(&(model_type, family.format)), "{model_type}");
            seen.push((model_type, family.format));
        }
        for class in family.classes.split_whitespace() {
            let first = FamilyName::Class(class).rows().find(|row| row.format == family.format);
            let first = first.expect("its own row has the name");
            assert_eq!((first.roles, first.template), (family.roles, family.template), "{class}");
        }
    }
}
