-- How many CPUs Slurm must count for each task, so that no node refuses the job as oversize.
-- Slurm has one such number for all of a job's nodes, however their units differ.

-- The CPUs of one unit, as this job counts them: --threads-per-core leaves the others out.
local function unit_cpus(kind, unit, share)
  local cpus = kind[unit] and kind[unit].cpus or 0
  local core = kind[unit:sub(1, 1) == "E" and "E" or "C"]
  local threads = math.max(1, core and core.cpus or 1)
  return math.ceil(cpus * math.min(share.threads or threads, threads) / threads)
end

local function node_cpus(kind, share)
  local cpus = 0
  for _, core in ipairs({"C", "E"}) do
    cpus = cpus + (kind[core] and kind[core].count or 0) * unit_cpus(kind, core, share)
  end
  return cpus
end

local sizing = {}

-- `share` has the job's own cpus_per_task and threads, its tasks and nodes, and the tasks that
-- its fullest and its emptiest node have at least.
function sizing.per_task(kind, needs, share)
  local cpus = unit_cpus(kind, needs.unit, share)
  return math.max(share.cpus_per_task, needs.per_task > 0 and needs.per_task * cpus
                                       or math.ceil(needs.units * cpus / share.emptiest))
end

-- What is left to a job that is counted `cpus` for each task.
local function left_with(cpus, offers, needs, share)
  local left = {nodes = 0, listed = 0, tasks = 0}
  for _, offer in ipairs(offers) do
    local tasks = math.floor(node_cpus(offer.kind, share) / cpus)
    if sizing.per_task(offer.kind, needs, share) <= cpus and tasks >= share.fullest then
      left.nodes = left.nodes + offer.count
      left.listed = left.listed + offer.listed
      left.tasks = left.tasks + offer.count * tasks
    end
  end
  return left
end

-- Of `offers`, each a kind with its count of nodes and of listed nodes: the size that leaves the
-- job the most. If none leaves enough, the smallest and true: the job then needs whole nodes.
function sizing.choose(offers, needs, share)
  local nodes, listed, smallest, largest = 0, 0, math.huge, 0
  for _, offer in ipairs(offers) do
    local cpus = sizing.per_task(offer.kind, needs, share)
    nodes, listed = nodes + offer.count, listed + offer.listed
    smallest, largest = math.min(smallest, cpus), math.max(largest, cpus)
  end
  if largest == share.cpus_per_task then return largest, false end
  local best, most = nil, 0
  for _, offer in ipairs(offers) do
    local cpus = sizing.per_task(offer.kind, needs, share)
    local left = left_with(cpus, offers, needs, share)
    local is_enough = left.nodes >= math.min(share.nodes, nodes) and left.tasks >= share.tasks
                      and left.listed >= math.min(listed, share.most_nodes)
    local worth = listed >= share.nodes and left.listed or left.nodes
    if is_enough and (not best or worth > most or (worth == most and cpus < best)) then best, most = cpus, worth end
  end
  if best then return best, false end
  return needs.per_task > 0 and smallest or share.cpus_per_task, true
end

return sizing
