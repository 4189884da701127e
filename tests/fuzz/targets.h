// The fuzz targets. Each gives any bytes to a parser, and aborts if the outcome breaks a promise.
// One that is added here also needs a row in main.cc, and a directory of that name under seeds/.
#pragma once

#include <string_view>

namespace muster::fuzz {

void AppFile(std::string_view input);
void Frames(std::string_view input);
void HostFile(std::string_view input);
void Messages(std::string_view input);
void Placement(std::string_view input);
void Pmi(std::string_view input);
void RankFile(std::string_view input);
void Unpack(std::string_view input);

}  // namespace muster::fuzz
