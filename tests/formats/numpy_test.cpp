#include <gmock/gmock.h>

#include <boost/crc.hpp>
#include <fstream>
#include <random>

#include "runtime/formats/npy_header.hpp"
#include "runtime/formats/npz_writer.hpp"
#include "tests/formats/source_files.hpp"

namespace stoker::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

using Npy = SourceFiles;
using Npz = SourceFiles;

Numbers flat(const detail::Source& source) {
  Numbers numbers;
  for (const Numbers& record : records(source)) {
    numbers.insert(numbers.end(), record.begin(), record.end());
  }
  return numbers;
}

std::int64_t sum(const detail::Source& source) {
  const Numbers numbers = flat(source);
  return std::accumulate(numbers.begin(), numbers.end(), std::int64_t{0});
}

std::string real(const std::string& file, const std::string& column = "") {
  return R"({"path": ")" + real_data("formats/npy/" + file).string() +
         (column.empty() ? "" : R"(", "column": ")" + column) + "\"}";
}

TEST_F(Npy, ReadsEachDtypeInEitherByteOrder) {
  const std::map<std::string, std::string> names = {
      {"b1", "bool"},   {"u1", "uint8"},   {"u2", "uint16"},  {"u4", "uint32"},
      {"u8", "uint64"}, {"i1", "int8"},    {"i2", "int16"},   {"i4", "int32"},
      {"i8", "int64"},  {"f2", "float16"}, {"f4", "float32"}, {"f8", "float64"}};
  for (const auto& [code, name] : names) {
    const std::string little = std::string("\1\2\3\4\5\6\7\10").substr(0, code[1] - '0');
    const std::string big(little.rbegin(), little.rend());
    for (const auto& [order, data] : {std::pair{"'<", little}, {"'>", big}, {"'=", little}}) {
      folder.write("a.npy", npy_file(npy_dict(order + code + "'", "(2, 1)"), data + data));
      const auto source = open(R"("a.npy")");
      EXPECT_EQ(to_string(source->type()), name + " [1]");
      EXPECT_EQ(raw_bytes(to_tensor(*source)), little + little) << order << code;
    }
  }
}

TEST_F(Npy, ReadsEachHeaderVersionAndSpelling) {
  const std::string loose = R"({"shape":(2L,1L),u'fortran_order' : False,"descr":"u1"})";
  for (const int version : {1, 2, 3}) {
    for (const std::string& dict : {npy_dict("'|u1'", "(2, 1)"), loose}) {
      folder.write("a.npy", npy_file(dict, "\7\10", version));
      EXPECT_EQ(records(*open(R"("a.npy")")), (Lists{{7}, {8}}));
    }
  }
}

TEST_F(Npy, UnpacksFortranOrderOnlyWhenRead) {
  const Tensor by_column = tensor<std::int16_t>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11});
  folder.write("a.npy", npy_file(npy_dict("'<i2'", "(2, 3, 2)", true), raw_bytes(by_column)));
  const auto source = open(R"("a.npy")");
  EXPECT_FALSE(source->dense());
  EXPECT_EQ(records(*source, {1, 0}), (Lists{{6, 7, 8, 9, 10, 11}, {0, 1, 2, 3, 4, 5}}));
  EXPECT_EQ(raw_bytes(to_tensor(*source)), raw_bytes(counting<std::int16_t>({12})));
}

TEST_F(Npy, PicksAMemberOfAStructuredArray) {
  const std::string type =
      "[(('a title', 'id'), '>i2'), ('', '|V1'), ('name', '<U1'), ('p', [('xy', '|u1', (2,))]), "
      "('caf\xe9 \\'\\u6570', '|u1')]";
  folder.write("a.npy", npy_file(npy_dict(type, "(2,)"), "\1\1_abcd\2\3\4\1\2_abcd\5\6\7"));
  const auto column = [](const std::string& name) {
    return R"({"path": "a.npy", "column": ")" + name + "\"}";
  };
  EXPECT_EQ(records(*open(column("id"))), (Lists{{257}, {258}}));
  EXPECT_EQ(records(*open(column("p.xy")), {1, 0}), (Lists{{5, 6}, {2, 3}}));
  EXPECT_EQ(records(*open(column("café '数"))), (Lists{{4}, {7}}));
  EXPECT_THAT(refusal(column("name")), StartsWith("a.npy[name]: holds strings (<U1)"));
  EXPECT_THAT(refusal<ConfigError>(column("ids")), HasSubstr(R"(Did you mean "id"?)"));
  EXPECT_THAT(refusal<ConfigError>(R"("a.npy")"), HasSubstr(R"(holds "id", "name", "p.xy")"));
}

TEST_F(Npy, NamesWhatItCannotRead) {
  const std::string data(64, '\0');
  const auto of_type = [&](const char* type) { return npy_file(npy_dict(type, "(1,)"), data); };
  const auto of_shape = [&](const char* shape) { return npy_file(npy_dict("'<i8'", shape), data); };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {of_type("'|O'"), "Python objects"},
      {of_type("[('a', '<i4'), ('b', '|O')]"), "Python objects"},
      {of_type("'<U3'"), "strings (<U3)"},
      {of_type("'|S3'"), "byte strings (|S3)"},
      {of_type("'<c8'"), "complex numbers (<c8)"},
      {of_type("'<M8[ns]'"), "datetime64 values (<M8[ns])"},
      {of_type("'<f16'"), "(<f16)"},
      {of_type("''"), "unknown dtype"},
      {of_shape("(9,)"), "truncated: the shape [9] takes 72 bytes, but only 64"},
      {of_shape("()"), "a single value"},
      {of_shape("(-1, 2)"), "negative"},
      {of_shape("(4294967296, 4294967296)"), "too large"},
      {of_shape("(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), "17 dimensions"},
      {of_shape("(1,)").substr(0, 40), "truncated within its header"},
      {npy_file("{'descr': '<i8'}"), "no 'shape'"},
      {npy_file(std::string(10000, '(')), "nested"},
      {npy_file("{}", "", 4), "version 4"},
      {npy(counting({2})) + npy(counting({2})), "several arrays"},
      {"PK\3\4 and so on", "zip archive"},
      {"", "the file is empty"}};
  for (const auto& [content, message] : cases) {
    folder.write("a.npy", content);
    EXPECT_THAT(refusal(R"("a.npy")"), AllOf(StartsWith("a.npy: "), HasSubstr(message)));
  }
}

TEST(NpyHeader, NeverDeclaresMoreThanADamagedFileHolds) {
  const std::string intact = npy_file(
      npy_dict("[('a', '<i2', (2, 3)), ('b', [('c', '>f4')])]", "(3, 2)"), std::string(96, 'x'));
  const std::string letters = "0129-,:()[]{}'\\ LUO\xff";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string file = intact;
    file[random() % 110] = letters[random() % letters.size()];
    if (round % 4 == 0) file.resize(random() % file.size());
    error_of<DataError>([&] {
      const auto header = detail::parse_npy_header(std::as_bytes(std::span(file)));
      EXPECT_LE(header.data_offset + header.shape.elements() * header.item_bytes, file.size());
      ++accepted;
    });
  }
  EXPECT_THAT(accepted, AllOf(testing::Gt(0), testing::Lt(1000)));
}

TEST_F(Npy, ReadsPastFourGibibytesOfAFileLargerThanMemory) {
  constexpr std::int64_t kRows = std::int64_t{1} << 37;
  const std::string header = npy_file(npy_dict("'|u1'", "(" + std::to_string(kRows) + ", 2)"));
  std::fstream(folder.write("a.npy", header)).seekp(std::ssize(header) + 2 * kRows - 2) << "\5\6";
  save("offsets.npy", tensor({0, kRows - 2, kRows}));
  save("lengths.npy", tensor({kRows - 1, 1}));
  EXPECT_EQ(records(*open(R"("a.npy")"), {kRows - 1, 0}), (Lists{{5, 6}, {0, 0}}));
  EXPECT_EQ(records(*open(R"({"path": "a.npy", "offsets": "offsets.npy"})"), {1}),
            (Lists{{0, 0, 5, 6}}));
  EXPECT_EQ(records(*open(R"({"path": "a.npy", "lengths": "lengths.npy"})"), {1}), (Lists{{5, 6}}));
}

TEST_F(Npy, ReadsWhatNumPyWrote) {
  SKIP_WITHOUT_REAL_DATA();
  for (const std::string name : {"big_endian_i4", "big_endian_f8", "fortran_f4", "fortran_3d_i2",
                                 "header_v2_i8", "header_v3_u2", "float16"}) {
    EXPECT_EQ(flat(*open(real(name + ".npy"))), first_numbers(24)) << name;
  }
  EXPECT_EQ(sum(*open(real("bool.npy"))), 8);
  EXPECT_EQ(open(real("empty.npy"))->size(), 0);
  EXPECT_EQ(flat(*open(real("python3.npy"))), (Numbers{1, 1}));
  EXPECT_EQ(flat(*open(real("win64python2.npy"))), (Numbers{1, 1}));
  EXPECT_EQ(flat(*open(real("structured.npy", "vec"))), first_numbers(12));
  EXPECT_EQ(flat(*open(real("structured_v3_utf8.npy", "数"))), first_numbers(4));
  EXPECT_THAT(refusal(real("unicode.npy")), HasSubstr("strings"));
  EXPECT_THAT(refusal(real("scalar_0d.npy")), HasSubstr("single value"));
  for (const std::string name : {"stored.npz", "deflated.npz"}) {
    EXPECT_EQ(sum(*open(real(name, "images"))), 31147);
    EXPECT_EQ(sum(*open(real(name, "labels"))), 426);
  }
}

struct Member {
  std::string name;
  std::string content;
  bool deflated = false;
  /// Added to the size that the archive declares.
  std::int64_t lie = 0;
};

/// An archive whose sizes and positions are all in zip64 records.
std::string zip64(const std::vector<Member>& members) {
  const auto le = little_endian;
  std::string file;
  std::string directory;
  for (const auto& [name, content, deflated, lie] : members) {
    const std::size_t size = content.size();
    // Deflate allows a block that is not compressed.
    const std::string data = deflated ? "\1" + le(size, 2) + le(~size, 2) + content : content;
    boost::crc_32_type crc;
    crc.process_bytes(content.data(), size);
    const std::string entry = le(45, 4) + le(deflated ? 8 : 0, 2) + le(0x210000, 4) +
                              le(crc.checksum(), 4) + le(-1, 8) + le(name.size(), 2);
    const std::string sizes = le(size + lie, 8) + le(data.size(), 8);
    directory += "PK\1\2" + le(45, 2) + entry + le(28, 4) + le(0, 8) + le(-1, 4) + name + le(1, 2) +
                 le(24, 2) + sizes + le(file.size(), 8);
    file += "PK\3\4" + entry + le(20, 2) + name + le(1, 2) + le(16, 2) + sizes + data;
  }
  const std::string count = le(members.size(), 8);
  return file + directory + "PK\6\6" + le(44, 8) + le(45, 2) + le(45, 2) + le(0, 8) + count +
         count + le(directory.size(), 8) + le(file.size(), 8) + "PK\6\7" + le(0, 4) +
         le(file.size() + directory.size(), 8) + le(1, 4) + "PK\5\6" + le(0, 4) + le(-1, 4) +
         le(-1, 8) + le(0, 2);
}

TEST_F(Npz, MapsAStoredMemberAndUnpacksADeflatedOne) {
  const std::string archive =
      zip64({{"packed.npy", npy(tensor({1, 2})), true}, {"plain.npy", npy(tensor({'A', 'B'}))}});
  const auto file = folder.write("a.npz", archive);
  const auto packed = open(R"({"path": "a.npz", "column": "packed"})");
  const auto plain = open(R"({"path": "a.npz", "column": "plain"})");
  EXPECT_EQ(records(*packed), (Lists{{1}, {2}}));
  EXPECT_EQ(records(*plain), (Lists{{'A'}, {'B'}}));

  // Only a mapping sees a later change of the file.
  const auto position = static_cast<std::int64_t>(archive.find(little_endian('B', 8)));
  std::fstream(file).seekp(position) << 'C';
  EXPECT_EQ(records(*plain), (Lists{{'A'}, {'C'}}));
}

TEST_F(Npz, NeedsAColumnOnlyAmongSeveralArrays) {
  const std::string array = npy(tensor({4}));
  folder.write("one.npz", zip64({{"notes.txt", "text"}, {"x.npy", array}}));
  folder.write("two.npz", zip64({{"images.npy", array}, {"labels.npy", array}}));
  EXPECT_EQ(records(*open(R"("one.npz")")), (Lists{{4}}));
  EXPECT_THAT(refusal<ConfigError>(R"("two.npz")"), HasSubstr(R"(holds "images", "labels")"));
  EXPECT_THAT(refusal<ConfigError>(R"({"path": "two.npz", "column": "label"})"),
              HasSubstr(R"(source.column: two.npz has no "label". Did you mean "labels"?)"));
}

TEST_F(Npz, RefusesADamagedArchive) {
  const std::string array = npy(tensor({'A', 'B'}));
  const std::string intact = zip64({{"x.npy", array, true}});
  std::string flipped = intact;
  flipped[flipped.find(little_endian('B', 8))] = 'C';
  const std::vector<std::pair<std::string, std::string>> cases = {
      {flipped, "a.npz[x]: is damaged: CRC error"},
      {intact.substr(0, 100), "a.npz: is truncated"},
      {zip64({{"x.npy", array, true, std::int64_t{1} << 40}}), "more than the archive can hold"},
      {zip64({{"x.npy", array, false, 8}}), "more than the archive can hold"},
      {zip64({{"x.npy", array, true, 8}}), "a.npz[x]: is damaged"},
      {zip64({{"x.npy", array, true, -8}}), "a.npz[x]: is damaged"},
      {zip64({{"x.npy", array.substr(0, array.size() - 1)}}), "a.npz[x]: is truncated"},
      {zip64({{"x.txt", "text"}}), "holds no arrays"}};
  for (const auto& [content, message] : cases) {
    folder.write("a.npz", content);
    EXPECT_THAT(refusal(R"("a.npz")"), HasSubstr(message));
  }
}

TEST_F(Npz, IsWrittenAsNumPyWouldWithAFixedDate) {
  const std::map<std::string, Tensor> arrays = {{"x", counting<float>({2, 3})},
                                                {"x.mask", tensor<bool>({true, false})},
                                                {"half", tensor<BFloat16>({BFloat16(1)})},
                                                {"none", counting({0, 4})},
                                                {"one", tensor<std::int32_t>({7}, {})}};
  const auto file = folder.write("a.npz", "replaced");
  detail::write_npz(file, arrays);
  const std::string bytes = read_file(file);
  for (const auto& [name, array] : arrays)
    EXPECT_THAT(bytes, HasSubstr(name + ".npy" + npy(array)));
  EXPECT_EQ(bytes.substr(10, 4), little_endian(0x00216000, 4));
  EXPECT_EQ(records(*open(R"({"path": "a.npz", "column": "half"})")), (Lists{{0x3f80}}));
  EXPECT_THAT(error_of([&] { detail::write_npz(folder.path() / "no/a.npz", arrays); }),
              HasSubstr("no/a.npz: cannot be written"));
}

}  // namespace
}  // namespace stoker::test
