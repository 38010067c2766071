#include "plugins/slurm/requirement.h"

#include <gtest/gtest.h>

namespace bindd::slurm {
namespace {

TEST(Requirement, IsUnmetOnlyWhereOneOfItsOwnTermsIs) {
  const Requirement requirement("(rack=a|X>=9)&bindd_C>=6&bindd_C_in_X>=3");
  EXPECT_FALSE(requirement.is_unmet_by({{"C", 6}, {"X", 0}, {"C_in_X", 3}}));
  EXPECT_TRUE(requirement.is_unmet_by({{"C", 6}, {"X", 0}, {"C_in_X", 2}}));
  EXPECT_FALSE(Requirement("").is_unmet_by({{"C", 0}}));
}

TEST(Requirement, CountsEveryLostRaceAndRemembersTheLastFew) {
  std::string extra = Requirement("bindd_X>=1").after_losing_on("n1", 100);
  EXPECT_EQ(extra, "bindd_X>=1&(bindd_name!=n1|bindd_time>99|bindd_lost=1)");
  for (int race = 2; race <= 100; ++race) {
    extra = Requirement(extra).after_losing_on("n" + std::to_string(race), 100);
  }
  EXPECT_EQ(Requirement(extra).lost_races(), 100);
  EXPECT_TRUE(extra.starts_with("bindd_X>=1&(bindd_name!=n95|")) << extra;
}

}  // namespace
}  // namespace bindd::slurm
