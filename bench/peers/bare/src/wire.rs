//! Kafka's primitive types, to and from bytes.

use harness::Result;

/// Panics if the buffer is too short.
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    pub at: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(buffer: &'a mut [u8], at: usize) -> Self {
        Self { buffer, at }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
        self
    }

    #[inline]
    pub fn varint(&mut self, value: i64) -> &mut Self {
        let mut rest = zigzag(value);
        while rest >= 0x80 {
            self.put(&[rest as u8 | 0x80]);
            rest >>= 7;
        }
        self.put(&[rest as u8])
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.i16(text.len() as i16).put(text.as_bytes())
    }
}

#[inline]
pub fn varint_size(value: i64) -> i64 {
    // The same as dividing the number of bits by 7 and rounding up, without a division.
    i64::from(((zigzag(value) | 1).ilog2() * 9 + 73) >> 6)
}

#[inline]
fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub fn skip(&mut self, bytes: usize) -> Result<&mut Self> {
        self.0 = self.0.get(bytes..).ok_or(SHORT)?;
        Ok(self)
    }

    /// A null string has the size -1.
    pub fn skip_string(&mut self) -> Result<&mut Self> {
        let size = self.i16()?;
        self.skip(size.max(0) as usize)
    }

    pub fn i16(&mut self) -> Result<i16> {
        self.take().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.take().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.take().map(i64::from_be_bytes)
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }
}

const SHORT: &str = "a reply is too short";
