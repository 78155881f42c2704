//! Every back end against scalar code.

use super::*;

struct Agrees(u64);

impl Kernel for Agrees {
    type Output = ();

    fn run<B: Vector>(self) {
        let mut rng = fastrand::Rng::with_seed(self.0);
        let bytes: [u8; 64] = std::array::from_fn(|_| rng.u8(..));
        let mask =
            |test: &dyn Fn(u8) -> bool| (0..64).map(|i| (test(bytes[i]) as u64) << i).sum::<u64>();
        let block = B::load(&bytes);
        let low = bytes[rng.usize(..64)];
        let high = rng.u8(low..);
        let bits = block.within(low, high);
        assert_eq!(bits, mask(&|byte| (low..=high).contains(&byte)));
        assert_eq!(block.equal(low), mask(&|byte| byte == low));

        let table = std::array::from_fn(|byte| if byte < 128 { rng.u8(..) } else { 0 });
        let mut translated = [0; 64];
        B::translate(&bytes, &table, &mut translated);
        assert_eq!(translated, bytes.map(|byte| table[usize::from(byte)]));

        let numbers = [(); 32].map(|()| rng.u32(..));
        assert_eq!(Some(&B::least(&numbers)), numbers.iter().min());

        let entries = [(); 8].map(|()| rng.u64(..));
        let wanted = entries[rng.usize(..8)];
        assert_eq!(B::find(&entries, !0xFF, wanted & !0xFF), wanted);
        assert_eq!(B::find(&entries, !0xFF, !wanted & !0xFF), 0);
        let narrow = [(); 8].map(|()| rng.u16(..));
        assert_eq!(B::widen(&narrow), narrow.map(u32::from));

        let starts = [(); GROUP].map(|()| rng.u32(..=48));
        let ends = starts.map(|start| (start + rng.u32(..20)).min(64));
        let mut keys = [[0; 2]; GROUP];
        let mut hashes = [0; GROUP];
        let seeds = [rng.u64(..), rng.u64(..)];
        B::cut(&bytes, &starts, &ends, &mut keys);
        for i in 0..GROUP {
            let string = &bytes[starts[i] as usize..ends[i] as usize];
            let byte =
                |at| string.get(at).filter(|_| string.len() <= 16).map_or(0, |byte: &u8| !byte);
            assert_eq!(bytemuck::cast::<_, [u8; 16]>(keys[i]), std::array::from_fn(byte));
        }
        B::hash(&keys, seeds, 7, &mut hashes);
        assert_eq!(hashes, keys.map(|key| hash(key, seeds, 7)));

        let absent = rng.u16(..);
        let mut values = [[0; 2]; GROUP];
        let mut table = keys.map(|key| [key, [rng.u64(..), rng.u64(..)], [1; 2], [2; 2]]);
        ones(absent.into()).for_each(|i| table[i][0][rng.usize(..2)] ^= 1 << rng.u32(..64));
        let expected = table.map(|line| line[1]);
        table.reverse();
        let lines = std::array::from_fn(|i| (GROUP - 1 - i) as u32);
        assert_eq!((B::fetch(&table, &lines, &keys, &mut values), values), (absent, expected));

        let mut positions = [0; 64];
        B::flatten(bits, 640, &mut positions);
        assert!(ones(bits).zip(positions).all(|(i, found)| found == 640 + i as u32));

        let chars = [(); 16].map(|()| rng.choice(['\0', 'a', 'é', '活', '🦊']).unwrap());
        let words = chars.map(|c| {
            let mut word = [0; 4];
            c.encode_utf8(&mut word);
            u32::from_le_bytes(word)
        });
        let mut packed = [0; 68];
        let len = B::pack(&words, &mut packed);
        assert_eq!(&packed[..len], String::from_iter(chars).as_bytes());
    }
}

#[test]
fn every_back_end_agrees_with_scalar_code() {
    for backend in Backend::available() {
        (0..2000).for_each(|seed| backend.run(Agrees(seed)));
    }
}
